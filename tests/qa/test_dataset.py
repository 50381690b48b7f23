"""From tracks and video to shards, and on to a release."""

import hashlib
import io
import json
import tarfile
from collections import defaultdict
from dataclasses import replace

import numpy as np
import PIL.Image
import pytest

from rise_ray.formats.masks import read_masks, write_masks
from rise_ray.formats.shards import SPLITS, Index, read_clips, read_split
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.inputs import InputError
from rise_ray.qa import dataset, parts
from rise_ray.qa.privacy import lost_masks
from rise_ray.qa.release import export_release
from rise_ray.qa.road import Road
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.signals import SignalStates
from rise_ray.qa.splits import Sides
from rise_ray.scoring.answers.evaluation import read_questions
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.tracking.tracks_2d import build_2d_tracks
from tests.qa.offered import offered_clips
from tests.qa.stage import drive, tracks_of

MAIN = "Main & 5th/é."
SIDES = Sides(intersections={MAIN: "train", "tee": "test"})


def write_dataset(built, sides, settings, shards):
    return dataset.write_dataset(built, sides, settings, RunDirectory(shards.removesuffix("/shards")))[0]


@pytest.fixture(scope="module")
def built(filmed, build, tmp_path_factory):
    folders = [str(tmp_path_factory.mktemp("part")) for _ in filmed]
    for scene, folder in zip(filmed.values(), folders, strict=True):
        assert all(map(files.exists, build(scene, folder).outputs(folder)))
    return folders


@pytest.fixture(scope="module")
def shards(built, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("run") / "shards")
    write_dataset(built, SIDES, QaSettings(), folder)
    return folder


def test_shards_hold_whole_intersections_and_every_format(shards):
    index, (train, test) = Index.read(shards), (list(read_clips(shards, split)) for split in SPLITS)
    assert (index.intersections("train"), index.intersections("test")) == ([MAIN], ["tee"])
    formats = {question.format for clip in train for question in clip.questions}
    assert formats == {"choice", "boxes", "lines", "future_boxes", "interactions", "text"}
    assert all(question.format != "text" for clip in test for question in clip.questions)
    ids = [question.id for clip in train + test for question in clip.questions]
    assert len(set(ids)) == len(ids) == index.questions("train") + index.questions("test")
    assert 45 < max(len(clip.questions) for clip in train) <= 60
    for shard in index.shards:
        assert hashlib.sha256(files.read_bytes(f"{shards}/{shard.path}")).hexdigest() == shard.sha256
    card = files.read_bytes(f"{shards}/README.md").decode()
    assert "Main &#38; 5th&#47;é." in card
    assert "This can miss" in card


def test_a_samples_pictures_are_its_five_observed_frames(shards, filmed):
    sample = next(read_split(shards, "train"))
    first = round(sample.clip.start * 5)
    source = [
        p.image for p in filmed[MAIN].footage.timeline.views[sample.clip.camera].pictures(range(first, first + 7))
    ]
    for frame, image in enumerate(sample.images):
        errors = [np.abs(np.asarray(PIL.Image.open(io.BytesIO(image)), float) - other).mean() for other in source]
        assert np.argmin(errors) == frame
    assert len(sample.images) == 5


def test_the_same_tracks_give_the_same_bytes_and_old_shards_go(built, shards, filmed, build, tmp_path):
    build(filmed[MAIN], tmp_path / "again")
    folders, out = [built[1], str(tmp_path / "again")], str(tmp_path / "shards")
    write_dataset(folders, SIDES, QaSettings(questions_per_sample=5), out)
    assert write_dataset(folders, SIDES, QaSettings(), out) == Index.read(shards)
    assert files.listing(out).keys() == files.listing(shards).keys()
    assert write_dataset(folders[1:], SIDES, QaSettings(), out).checksum("train") == Index.read(shards).checksum(
        "train"
    )


def test_the_ablation_keeps_a_moments_views_together(built, tmp_path):
    write_dataset(built, SIDES.model_copy(update={"by_clip": True}), QaSettings(), f"{tmp_path}/shards")
    train, test = ({(c.intersection, c.start) for c in read_clips(f"{tmp_path}/shards", split)} for split in SPLITS)
    assert not train & test
    assert len(train | test) == sum(len(parts.Part.read(folder).moments) for folder in built)


def test_plain_webdataset_reads_them_from_disk_and_from_s3(built, shards, s3, s3_server):
    import webdataset

    index = write_dataset(built, SIDES, QaSettings(), f"{s3}/shards")
    assert list(read_split(f"{s3}/shards", "train")) == list(read_split(shards, "train"))
    assert list(read_clips(f"{s3}/shards", "train")) == [sample.clip for sample in read_split(shards, "train")]
    paths = [shard.path for shard in index.of("train")]
    signed = [files.filesystem(s3).sign(f"{s3}/shards/{path}") for path in paths]
    assert all(url.startswith(s3_server) for url in signed)
    for urls in ([f"{shards}/{path}" for path in paths], signed):
        samples = list(webdataset.WebDataset(urls, shardshuffle=False).decode("pil"))
        assert sum(len(sample["json"]["questions"]) for sample in samples) == index.questions("train")
        assert {key for key in samples[0] if key[0] != "_"} == {"json", *(f"{frame}.jpg" for frame in range(5))}
        assert samples[-1]["4.jpg"].size == (960, 540)


def test_a_damaged_shard_is_named(built, tmp_path):
    shard = write_dataset(built, SIDES, QaSettings(), f"{tmp_path}/shards").of("test")[0]
    for content in (b"", bytes(shard.size), b"x" * shard.size):
        (tmp_path / "shards" / shard.path).write_bytes(content)
        for read in (read_split, read_clips):
            with pytest.raises(InputError, match=shard.path):
                list(read(f"{tmp_path}/shards", "test"))


def test_signals_are_read_from_crops_where_there_is_no_log(filmed, built, build, tmp_path):
    scene = filmed[MAIN]
    unlogged = replace(scene.footage, recording=scene.footage.recording.model_copy(update={"signals": None}))
    build(replace(scene, footage=unlogged), tmp_path, [clip.start for clip in parts.Part.read(built[0]).moments])
    logged, read = (
        {q.id: q.answer for clip in offered_clips(folder) for q in clip.questions if q.type == "signal_state"}
        for folder in (built[0], str(tmp_path))
    )
    assert len(read.items() & logged.items()) >= 0.7 * len(logged) > 0
    assert all(read[key] == logged[key] for key in read.keys() & logged.keys())


def test_mining_finds_a_red_light_runner_from_crops(filmed, build, tmp_path):
    scene = filmed[MAIN]
    site, times = scene.footage.intersection, np.arange(60) / 5
    unlogged = replace(scene.footage, recording=scene.footage.recording.model_copy(update={"signals": None}))
    lane = next(lane for lane in Road.of(site).lanes if lane.signal == "b")
    assert SignalStates(scene.footage.recording)("b", times)[34] == "red"
    end, before = (lane.edges(metres).mean(0) for metres in (0, 10))
    ahead = (end - before) / 10
    runner = drive(*end - 29.2 * ahead, np.degrees(np.arctan2(*ahead[::-1])), 4, seconds=12)
    tracks = tracks_of({name: column[::2] for name, column in runner.items()} | {"frame": np.arange(60), "time": times})
    part = build(replace(scene, footage=unlogged, tracks=tracks), tmp_path, min_clips=1)
    assert part.moments[0].reasons[0].startswith("red-light running: a car, at 6.8 s")


def test_the_masks_that_are_left_unparsed_change_no_blur(filmed):
    footage, frames = filmed[MAIN].footage, [0, 20, 22, 23, 40]
    few, every, lost = footage.masks("cam0", frames), footage.masks("cam0", range(60)), 0
    for frame in frames:
        ours, full = ([(m, box.tolist()) for m, box in lost_masks(masks, frame, 5)] for masks in (few, every))
        assert (few[frame], ours) == (every[frame], full)
        lost += len(ours)
    assert lost > 0


def test_one_uncalibrated_camera(filmed, build, tmp_path):
    scene = filmed[MAIN]
    camera = scene.footage.intersection.cameras[0].model_copy(update={"intrinsics": None, "world_to_camera": None})
    site = scene.footage.intersection.model_copy(update={"cameras": [camera], "region": None, "priors": None})
    masks = [mask for some in scene.footage.masks(camera.id, range(60)).values() for mask in some]
    flat = {"tracks": Tracks.empty(), "observations": build_2d_tracks(camera.id, masks, 0), "rig": None}
    build(replace(scene, footage=replace(scene.footage, intersection=site), **flat), tmp_path)
    types = {question.type for clip in offered_clips(str(tmp_path)) for question in clip.questions}
    assert {"vehicles", "motion_state", "future_boxes", "image_direction"} <= types
    assert "speed_band" not in types


@pytest.mark.parametrize("frames", [range(22), range(19)], ids=["an empty road", "too short"])
def test_nothing_to_ask_is_no_error(filmed, build, tmp_path, frames):
    scene = filmed["tee"]
    footage = replace(scene.footage, timeline=replace(scene.footage.timeline, frames=frames))
    part = build(
        replace(scene, footage=footage, tracks=Tracks.empty(), observations=Observations.empty()), tmp_path / "p"
    )
    assert bool(part.notes) == (not part.samples) == (len(frames) < 20)
    write_dataset([str(tmp_path / "p")], SIDES, QaSettings(), str(tmp_path / "shards"))
    assert all(q.scope == "static" for clip in read_clips(str(tmp_path / "shards"), "test") for q in clip.questions)


PLUGIN = """
from rise_ray.qa.declaration import Fact, question_type

@question_type(scope="static", options=("short", "long"), wordings=("Is the vehicle at {0} under 4.5 m long?",))
def size(scene):
    for ref, user in scene.users(future=False):
        yield Fact([ref], scene.caution.band(user.footprints[0, 3], [4.5], 0.1, ANSWERS))

TYPES = [size]
"""


def test_a_plugin_adds_a_type(filmed, build, tmp_path, monkeypatch):
    (tmp_path / "good_types.py").write_text(f"{PLUGIN}\nANSWERS = 'short', 'long'")
    (tmp_path / "bad_types.py").write_text(f"{PLUGIN}\nANSWERS = 'small', 'big'")
    monkeypatch.syspath_prepend(tmp_path)
    build(filmed["tee"], tmp_path / "part", plugins=["good_types"], types=["size"])
    found = [question for clip in offered_clips(str(tmp_path / "part")) for question in clip.questions]
    assert {(q.type, q.options[q.answer]) for q in found} == {("size", "short"), ("size", "long")}
    with pytest.raises(InputError, match=r"the type 'size' answered '\w+': use one of"):
        build(filmed["tee"], tmp_path / "part", plugins=["bad_types"])


def test_a_release_is_frozen(shards, tmp_path):
    (licence := tmp_path / "terms").write_text("Use it freely.")
    (folder,) = export_release(shards, str(tmp_path), version="1.0", licence=str(licence))
    assert Index.read(folder) == Index.read(shards)
    assert read_questions(f"{folder}/Q.jsonl") == [q for clip in read_clips(folder, "test") for q in clip.questions]
    assert (tmp_path / "1.0/LICENSE").read_text() == "Use it freely."
    before = files.listing(folder)
    export_release(shards, str(tmp_path), version="1.0", licence=str(licence))
    with pytest.raises(InputError, match="released already"):
        export_release(shards, str(tmp_path), version="1.0", licence=str(licence), hide_test_answers=True)
    with pytest.raises(InputError, match="cannot name"):
        export_release(shards, str(tmp_path), version="../1", licence=str(licence))
    assert files.listing(folder) == before


def test_a_release_can_keep_the_test_answers_apart(shards, tmp_path):
    (licence := tmp_path / "terms").write_text("Use it freely.")
    public, private = export_release(shards, str(tmp_path), version="1", licence=str(licence), hide_test_answers=True)
    hidden = [json.loads(line) for line in files.read_bytes(f"{public}/Q.jsonl").splitlines()]
    for shard in Index.read(public).of("test"):
        with tarfile.open(f"{public}/{shard.path}") as tar:
            hidden += [q for m in tar if m.name.endswith("json") for q in json.load(tar.extractfile(m))["questions"]]
    assert not any({"answer", "credit"} & question.keys() for question in hidden)
    assert [question["id"] for question in hidden] == [q.id for q in read_questions(f"{private}/Q.jsonl")] * 2
    assert Index.read(public).checksum("train") == Index.read(shards).checksum("train")


def test_a_hidden_release_asks_nothing_that_its_refs_give_away(built, tmp_path):
    (licence := tmp_path / "terms").write_text("Use it freely.")
    shards = str(tmp_path / "shards")
    write_dataset(built, Sides(intersections={MAIN: "test", "tee": "train"}), QaSettings(), shards)
    public, private = export_release(shards, str(tmp_path), version="1", licence=str(licence), hide_test_answers=True)
    kept, refs = read_questions(f"{private}/Q.jsonl"), defaultdict(set)
    lines = [json.loads(line) for line in files.read_bytes(f"{public}/Q.jsonl").splitlines()]
    for line in lines:
        refs[line["key"]].update(map(tuple, line["refs"]))
    assert all(
        refs[line["key"]].isdisjoint(q.answer) for line, q in zip(lines, kept, strict=True) if q.format == "boxes"
    )
    gone = {q.type for clip in read_clips(shards, "test") for q in clip.questions} - {q.type for q in kept}
    assert {"vehicles", "traffic_density", "motion_state"} <= gone
    assert len(gone) <= 5
    assert ", ".join(sorted(gone)) in files.read_bytes(f"{public}/README.md").decode()
    assert Index.read(public).questions("test") == len(kept)


def test_frames_that_imported_masks_do_not_cover_are_not_published(filmed, build, tmp_path):
    scene, path = filmed["tee"], str(tmp_path / "masks.jsonl")
    write_masks(path, (mask for mask in read_masks(scene.footage.mask_files["cam0"]) if mask.frame % 2))
    footage = replace(scene.footage, mask_files=scene.footage.mask_files | {"cam0": path})
    part = build(replace(scene, footage=footage), tmp_path / "part")
    assert [sample.clip.camera for sample in read_split(str(tmp_path / "part"), "train")] == ["cam1"]
    assert part.notes[0].startswith("cam0: 1 clips are left out")


def test_a_miner_or_a_report_gets_a_frame_beyond_the_imported_masks_blurred_whole(filmed, tmp_path):
    whole, path = filmed["tee"].footage, str(tmp_path / "masks.jsonl")
    write_masks(path, (mask for mask in read_masks(whole.mask_files["cam0"]) if mask.frame < 5))
    short = replace(whole, mask_files={"cam0": path})

    def sharpest(footage):
        return [np.abs(np.diff(p.image.astype(int), axis=1)).max() for p in footage.pictures("cam0", [4, 6, 20])]

    assert [edge > 50 for edge in sharpest(short)] == [True, True, False]
    assert min(sharpest(replace(short, blur=False))) > 50


def test_a_signal_log_that_misses_the_footage_is_reported(filmed, build, tmp_path):
    scene = filmed["tee"]
    late = scene.footage.recording.model_copy(update={"signals_offset": 28_800})
    (note,) = build(replace(scene, footage=replace(scene.footage, recording=late)), tmp_path, types=["layout"]).notes
    assert note.endswith("set signals_offset")
