"""Each picture spells its own number, so these tests see which picture a frame really gets."""

from fractions import Fraction
from itertools import product
from pathlib import Path

import av
import numpy as np
import PIL.Image
import pytest

from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Recording
from rise_ray.recordings.timeline import Timeline
from rise_ray.storage import files

FORMATS = [*product(("mp4", "mkv", "avi", "ts"), ("libx264", "libx265", "mjpeg")), ("avi", "mpeg4")]


def timeline(fps=5, start=0, end=None, **views):
    views = {name: view if isinstance(view, dict) else {"video": str(view)} for name, view in views.items()}
    return Timeline.open(Recording(id="r", fps=fps, start=start, end=end, views=views))


@pytest.fixture
def shown(stamps):
    def shown(line, camera="a", frames=None):
        frames = line.frames if frames is None else frames
        return {picture.frame: stamps.read(picture.image) for picture in line.views[camera].pictures(frames)}

    return shown


def seen(line, camera="a"):
    return np.array(line.frames)[~np.isnan(line.views[camera].times(line.frames))].tolist()


@pytest.mark.parametrize(("extension", "codec"), FORMATS)
def test_frames_follow_time_through_a_gap_and_through_seeks(tmp_path, stamps, shown, extension, codec):
    clock = 0 if extension == "avi" else 1234
    line = timeline(a=stamps.video(tmp_path / f"a.{extension}", [*range(56), *range(110, 251)], 25, codec, clock))
    expected, found = {k: 5 * k for k in [*range(12), *range(22, 51)]}, shown(line)
    assert line.frames == range(51)
    assert seen(line) == list(found)
    assert found == expected
    for frames in ([3, 49], [31, 32], [50], [24]):
        assert shown(line, frames=frames) == {k: 5 * k for k in frames}


@pytest.mark.parametrize("extension", ["mp4", "ts", "avi"])
def test_a_seek_into_an_open_group_of_pictures(tmp_path, stamps, shown, extension):
    encoder = {"x264-params": "open-gop=1:scenecut=0:b-adapt=0:threads=1"}
    line = timeline(fps=25, a=stamps.video(tmp_path / f"a.{extension}", range(40), encoder=encoder))
    assert [shown(line, frames=[k]).get(k) for k in range(20, 28)] == list(range(20, 28))


@pytest.mark.parametrize("rate", [Fraction(25, 2), 25, Fraction(30000, 1001), 7])
def test_any_rate_gives_each_frame_its_nearest_picture(tmp_path, stamps, shown, rate):
    line = timeline(a=stamps.video(tmp_path / "a.mp4", range(int(4 * rate)), rate))
    numbers = np.array(list(shown(line, frames=range(20)).values())) / float(rate)
    assert np.abs(numbers - np.arange(20) / 5).max() <= 0.5 / rate + 1e-9
    assert line.views["a"].times(range(20)) == pytest.approx(numbers)


def test_a_variable_rate_never_repeats_a_picture(tmp_path, stamps, shown):
    numbers = np.cumsum(np.random.default_rng(0).integers(1, 30, 80))
    numbers -= numbers[0]
    found = shown(timeline(fps=10, a=stamps.video(tmp_path / "a.mkv", numbers.tolist(), 100)))
    assert len(set(found.values())) == len(found) > 65
    for frame, number in found.items():
        assert abs(number - 10 * frame) == np.abs(numbers - 10 * frame).min() <= 7.5


def test_offsets_start_and_end(tmp_path, stamps, shown):
    a, b = stamps.video(tmp_path / "a.mp4", range(50)), stamps.video(tmp_path / "b.mkv", range(30), 10)
    line = timeline(a=a, b={"video": b, "offset": -0.4}, start=0.2, end=1.0)
    assert shown(line, "a") == {2: 0, 3: 5, 4: 10}
    assert shown(line, "b") == {1: 2, 2: 4, 3: 6, 4: 8}
    with pytest.raises(InputError, match="footage ends at 2"):
        timeline(a=a, start=9)


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotation_metadata_is_applied(tmp_path, stamps, shown, rotation):
    line = timeline(a=stamps.video(tmp_path / "a.mp4", range(11), rotation=rotation))
    assert line.views["a"].source.size == (96, 64)
    assert shown(line) == {0: 0, 1: 5, 2: 10}
    (small,) = line.views["a"].pictures([1], (48, 32))
    assert (small.image.shape, stamps.read(small.image)) == ((32, 48, 3), 5)


@pytest.mark.parametrize(("extension", "codec"), FORMATS)
def test_a_truncated_file_ends_where_its_pictures_do(tmp_path, stamps, shown, extension, codec):
    options = {"movflags": "faststart"} if extension == "mp4" else {}
    path = Path(stamps.video(tmp_path / f"a.{extension}", range(250), 25, codec, options=options))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.7)])
    line = timeline(a=path)
    found = shown(line)
    assert 20 < len(line.frames) < 48
    assert len(found) >= len(line.frames) - 1
    assert all(abs(number - 5 * frame) <= (0 if frame < len(found) - 1 else 3) for frame, number in found.items())


def test_a_stream_that_starts_between_key_frames_and_loses_packets(tmp_path, stamps, shown):
    path = Path(stamps.video(tmp_path / "a.ts", range(150), encoder={"bf": "0"}))
    content = path.read_bytes()
    packets = [content[start : start + 188] for start in range(0, len(content), 188)]
    path.write_bytes(b"".join(packets[12:100] + packets[120:]))
    found = shown(timeline(fps=25, a=path))
    assert 100 < len(found) < max(found)
    assert {number - frame for frame, number in found.items()} == {12}


def test_a_transport_streams_clock_may_wrap_but_not_restart(tmp_path, stamps, shown):
    path = Path(stamps.video(tmp_path / "a.ts", range(101), clock=2**33 // 3600 - 50))
    assert shown(timeline(a=path)) == {k: 5 * k for k in range(21)}
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(InputError, match="timestamps go back"):
        timeline(a=path)


def test_a_program_stream_is_read_unless_its_clock_restarts(tmp_path, stamps):
    """Many recorders write one, and name it .mp4."""
    path = Path(stamps.video(tmp_path / "a.mpg", range(251), codec="mpeg2video")).rename(tmp_path / "a.mp4")
    assert seen(timeline(a=path)) == list(range(51))
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(InputError, match="timestamps go back"):
        timeline(a=path)


def pieces(folder, stamps, names, starts, running=False):
    for name, start in zip(names, starts, strict=True):
        stamps.video(folder / name, range(start, start + 33), clock=0 if running else -start)


def test_numbered_files_play_end_to_end(tmp_path, stamps, shown):
    pieces(tmp_path, stamps, ["cam2 [a] 9.mp4", "cam2 [a] 10.mp4", "cam2 [a] 11.mp4"], [0, 33, 66])
    assert shown(timeline(a=tmp_path / "cam2 [a] *.mp4")) == {k: min(5 * k, 98) for k in range(21)}
    (tmp_path / "cam2 [a] 10.mp4").unlink()
    with pytest.raises(InputError, match="not numbered straight after"):
        timeline(a=tmp_path / "*.mp4")


def test_files_whose_timestamps_run_on_keep_their_gaps(tmp_path, stamps, shown):
    pieces(tmp_path, stamps, ["1.ts", "2.ts", "4.ts"], [100, 133, 200], running=True)
    assert shown(timeline(a=tmp_path / "*.ts"), frames=range(26)) == {
        k: min(100 + 5 * k, 165) if k < 20 else 100 + 5 * k for k in [*range(14), *range(20, 26)]
    }


def test_files_named_by_their_times(tmp_path, stamps, shown):
    pieces(tmp_path, stamps, ["a120000.mkv", "a120001.mkv", "a120004.mkv", "b120001.mkv"], [0, 33, 100, 25])
    line = timeline(**{c: {"video": f"{tmp_path}/{c}*", "time_format": f"{c}%H%M%S"} for c in "ab"})
    assert shown(line, frames=range(26)) == {k: 5 * k for k in [*range(14), *range(20, 26)]}
    assert shown(line, "b", range(11)) == {k: 5 * k for k in range(5, 11)}


def test_names_overrule_timestamps_that_only_happen_to_rise(tmp_path, stamps):
    stamps.video(tmp_path / "120000.ts", range(25))
    stamps.video(tmp_path / "120001.ts", range(25), clock=90_000)
    assert timeline(a={"video": f"{tmp_path}/*.ts", "time_format": "%H%M%S"}).views["a"].source.starts == [0, 1]


def test_only_the_last_file_may_be_unreadable(tmp_path, stamps):
    pieces(tmp_path, stamps, ["1.mp4", "2.mp4"], [0, 33])
    (tmp_path / "3.mp4").write_bytes((tmp_path / "2.mp4").read_bytes()[:1500])
    line = timeline(a=tmp_path / "*.mp4")
    assert line.frames == range(14)
    assert "3.mp4: the last file" in line.views["a"].source.notes[0]
    (tmp_path / "2.mp4").write_bytes(b"")
    with pytest.raises(InputError, match=r"2\.mp4: is empty"):
        timeline(a=tmp_path / "*.mp4")


def test_files_that_are_no_recording_are_refused(tmp_path, stamps):
    (tmp_path / "notes.mp4").write_text("not a video " * 100)
    with pytest.raises(InputError, match=r"notes\.mp4: is not a readable video"):
        timeline(a=tmp_path / "notes.mp4")
    unknown = Path(stamps.video(tmp_path / "a.mkv", range(9)))
    unknown.write_bytes(unknown.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_MPEG4/XYZ/XYZ"))
    with pytest.raises(InputError, match="codec that FFmpeg does not know"):
        timeline(a=unknown)
    with pytest.raises(InputError, match="has no timestamps"):
        timeline(a=stamps.video(tmp_path / "raw.h264", range(9)))
    stamps.video(tmp_path / "other.ts", range(9))
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile other.ts\n")
    with pytest.raises(InputError, match="not a readable video"):
        timeline(a=tmp_path / "list.ffconcat")


def folder(path, stamps, names):
    path.mkdir()
    for number, name in enumerate(names):
        PIL.Image.fromarray(stamps.draw(number)).save(path / name)
    return str(path)


def test_folders_are_aligned_by_the_times_in_their_names(tmp_path, stamps, shown):
    a = folder(tmp_path / "a", stamps, [f"2022-03-07 15-35-10-{n}.png" for n in ("03", "245", "41", "85")])
    b = folder(tmp_path / "b", stamps, [f"1646667310_{n}00000000_south.PNG" for n in (2, 4, 6)])
    (tmp_path / "a/._2022.png").touch()
    (tmp_path / "a/Thumbs.db").touch()
    line = timeline(
        a={"frames": a, "time_format": "%Y-%m-%d %H-%M-%S-%f"}, b={"frames": b, "time_format": "%s_%f_south"}
    )
    assert shown(line, "a") == {0: 0, 1: 1, 2: 2, 4: 3}
    assert shown(line, "b") == {1: 0, 2: 1, 3: 2}
    assert line.views["b"].times([1]) == pytest.approx(0.17)


def test_numbered_pictures_take_a_rate_and_keep_their_gaps(tmp_path, stamps, shown):
    view = {"frames": folder(tmp_path / "a", stamps, [f"cam2_{n}.png" for n in (8, 9, 10, 14)]), "frame_rate": 10}
    assert shown(timeline(a=view)) == {0: 0, 1: 2, 3: 3}
    (tmp_path / "a/cam3_8.png").touch()
    with pytest.raises(InputError, match="not told apart by one number each"):
        timeline(a=view)


@pytest.mark.parametrize(("codec", "levels", "matrix"), [("mjpeg", 2, 5), ("libx264", 2, 1), ("libx264", 1, 1)])
def test_large_pictures_keep_their_colours_in_a_transport_stream(tmp_path, codec, levels, matrix):
    """FFmpeg numbers limited and full levels 1 and 2, and the matrices of BT.709 and JPEG 1 and 5."""
    image = np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8)
    image[-32:] = 200, 40, 10
    frame = av.VideoFrame.from_ndarray(image).reformat(format="yuv420p", dst_color_range=levels, dst_colorspace=matrix)
    with av.open(f"{tmp_path}/a.ts", "w") as container:
        stream = container.add_stream(codec, 5, {"qmax": "2"} | ({} if codec == "mjpeg" else {"preset": "ultrafast"}))
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = 800, 600, "yuv420p"
        context.color_range, context.colorspace = levels, matrix
        for frame.pts in range(2):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert (tmp_path / "a.ts").stat().st_size > 450_000
    pictures = timeline(a=tmp_path / "a.ts").views["a"].pictures([0, 1])
    assert [picture.image[-1, -1].tolist() for picture in pictures] == [pytest.approx([200, 40, 10], abs=4)] * 2


def test_a_folders_faults_name_the_picture(tmp_path, stamps, shown):
    view = {"frames": folder(tmp_path / "a", stamps, ["0.png", "1.png"]), "time_format": "%S"}
    for spoil, message in [
        (lambda: PIL.Image.new("RGB", (8, 8)).save(tmp_path / "a/1.png"), r"1\.png: is 8 x 8 pixels"),
        (lambda: (tmp_path / "a/1.png").write_bytes((tmp_path / "a/0.png").read_bytes()[:60]), "not a readable"),
        (lambda: (tmp_path / "a/01.png").touch(), "have the same time"),
        (lambda: (tmp_path / "a/-.png").touch(), "'-.png' does not fit time_format"),
    ]:
        spoil()
        with pytest.raises(InputError, match=message):
            shown(timeline(a=view))


def test_exif_orientation_and_sixteen_bits(tmp_path, stamps, shown):
    view, exif = {"frames": folder(tmp_path / "a", stamps, []), "time_format": "%S"}, PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = 6
    PIL.Image.fromarray(np.rot90(stamps.draw(77))).save(tmp_path / "a/0.jpg", exif=exif)
    PIL.Image.fromarray(stamps.draw(99)[..., 0].astype(np.uint16) * 256).save(tmp_path / "a/1.png")
    assert shown(timeline(a=view)) == {0: 77, 5: 99}


def test_videos_and_folders_on_s3(tmp_path, stamps, shown, s3):
    pieces(tmp_path, stamps, ["1.mp4", "2.mp4"], [0, 33])
    folder(tmp_path / "b", stamps, ["0.png", "1.png"])
    for name in files.listing(str(tmp_path)):
        files.write_bytes(f"{s3}/né e/{name}", (tmp_path / name).read_bytes())
    line = timeline(a=f"{s3}/né e/*.mp4", b={"frames": f"{s3}/né e/b", "time_format": "%S"})
    assert shown(line) == {k: 5 * k for k in range(14)}
    assert shown(line, "b") == {0: 0, 5: 1}
