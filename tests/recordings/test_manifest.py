import gzip
import json
import re
import unicodedata
from itertools import pairwise

import numpy as np
import PIL.Image
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rise_ray.formats.shards import sample_key
from rise_ray.inputs import InputError, parse_yaml
from rise_ray.recordings.manifest import Camera, Manifest, read_manifest, read_manifests
from rise_ray.recordings.occluders import read_occluders
from rise_ray.recordings.windows import WindowSettings, plan_windows
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

CLEAN = """\
intersections:
- id: 007
  split: test
  region: {x: [-40, 40], y: [-40, 40]}
  cameras:
  - id: no
    image_size: [64, 48]
    intrinsics: [[50, 0, 32], [0, 50, 24], [0, 0, 1]]
    distortion: [-0.1, 1e-3, 0, 0]
    world_to_camera: [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 9], [0, 0, 0, 1]]
  recordings:
  - id: 2024-05-01
    fps: 10
    views:
      no: {masks: rue é/m 1.jsonl}
"""


@pytest.fixture
def read(tmp_path):
    files.write_bytes(f"{tmp_path}/rue é/m 1.jsonl", b"")

    def read(text):
        (tmp_path / "manifest.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_manifest(str(tmp_path / "manifest.yaml"))

    return read


def test_ids_stay_text_and_paths_follow_the_manifest(read, tmp_path):
    manifest = read(CLEAN)
    ((site, recording),) = manifest.recordings()
    assert (site.id, site.cameras[0].id, recording.id) == ("007", "no", "2024-05-01")
    assert recording.views["no"].masks == f"{tmp_path}/rue é/m 1.jsonl"
    assert Manifest.model_validate_json(manifest.model_dump_json()) == manifest


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-16"),
        lambda text: unicodedata.normalize("NFD", text).replace("/", "\\"),
        lambda text: f"---\n# note\n{text}...\n",
        lambda text: json.dumps(parse_yaml(text, ""), indent="\t"),
        lambda text: text.replace("test", "Test").replace("[64, 48]", "[64.0, '48']"),
        lambda text: text.replace("[-0.1, 1e-3, 0, 0]", "[[-.1, 1.E-3, 0., +0]]"),
        lambda text: text.replace("{x: [-40, 40], y: [-40, 40]}", "{<<: {x: &a [-40, 40], y: [0, 1]}, y: *a}"),
    ],
)
def test_other_spellings_give_the_same_manifest(read, change):
    assert read(change(CLEAN)) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("intrinsics", "intrinsic", "cameras[0]: unknown key 'intrinsic': did you mean 'intrinsics'?"),
        (", [0, 0, 0, 1]]", "]", "cameras[0].world_to_camera: must be 4 x 4 numbers (found 3 x 4)"),
        ("[[50, 0, 32], [0, 50, 24], [0, 0, 1]]", "[[50, 0, 0], [0, 50, 0], [32, 24, 1]]", "is it transposed?"),
        ("[0, -1, 0, 0]", "[0, 1, 0, 0]", "mirrors the world"),
        ("[0, 50, 24]", "[0, nan, 24]", "intrinsics[1][1]: Input should be a finite number"),
        ("1e-3, 0, 0]", "1e-3]", "distortion has 2 numbers"),
        ("m 1", "m 2", "views.no.masks: there is no file or folder"),
        ("masks: rue é/m 1.jsonl", "video: rue é", "views.no.video: there is no file"),
        ("masks: rue é/m 1.jsonl", "frames: rue é", "has frames but no time_format"),
        ("masks: rue é/m 1.jsonl", "masks: rue é, frame_rate: 5", "has a frame_rate, which only frames"),
        ("masks: rue é/m 1.jsonl", "frames: rue é, time_format: %Y", "line 15: "),
        ("{masks: rue é/m 1.jsonl}", "a.mp4", "views.no: must be keys with values"),
        ("      no:", "      No:", "no camera is 'No': did you mean 'no'?"),
        ("    fps: 10", "    fps: 10\n    fps: 5", "line 14: '    fps: 5': the key 'fps' is repeated"),
        ("fps: 10", "fps:\xa010", "'    fps:\\xa010'"),
        ("    fps: 10", "\tfps: 10", "indent with spaces"),
        ("    fps: 10\n", "", "recordings[0].fps: is missing"),
        ("fps: 10", "fps: 12,5", "fps: Input should be a valid number"),
        ("fps: 10", "fps: !!int x", "remove the tag"),
        ("fps: 10", "fps: 10\n    start: 3\n    end: 2", "end (2) is not after start (3)"),
        ("x: [-40, 40]", "x: [-40000, 40000]", "region.x: spans 80000 m"),
        ("[64, 48]", "[64000, 48]", "image_size[0]: Input should be less than or equal to 16384"),
        ("  recordings:", "  - {id: no, image_size: [1, 1]}\n  recordings:", "2 cameras have the id 'no'"),
        ("id: 007", f"id: {'é' * 40}", "too long to name a file"),
        ("intersections:", "format_version: 2\nintersections:", "upgrade rise-ray"),
    ],
)
def test_a_fault_names_the_file_the_field_and_the_fix(read, old, new, message):
    with pytest.raises(InputError, match=rf"manifest\.yaml: .*{re.escape(message)}"):
        read(CLEAN.replace(old, new))


def test_a_folder_or_a_video_in_place_of_a_manifest_points_to_init(tmp_path, stamps):
    for path in (tmp_path, stamps.video(tmp_path / "a.mp4", range(2))):
        with pytest.raises(InputError, match="`rise init` writes"):
            read_manifest(str(path))


def test_manifests_on_s3_and_an_id_that_two_share(s3):
    files.write_bytes(f"{s3}/a/manifest.yaml", CLEAN.encode())
    files.write_bytes(f"{s3}/a/rue é/m 1.jsonl", b"")
    ((_, recording),) = read_manifests([f"{s3}/a/manifest.yaml"]).recordings()
    assert recording.views["no"].masks == f"{s3}/a/rue é/m 1.jsonl"
    with pytest.raises(InputError, match="2 intersections have the id '007'"):
        read_manifests([f"{s3}/a/manifest.yaml"] * 2)


VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(st.sampled_from("01e.-*/é \0"), max_size=4),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["id", "x", "video"]), inner),
    max_leaves=6,
)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=False), VALUES)
def test_any_changed_value_is_read_or_refused_in_words(read, random, value):
    tree, places = parse_yaml(CLEAN, ""), []

    def walk(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            places.append((node, key))
            walk(node[key])

    walk(tree)
    node, key = random.choice(places)
    node[key] = value
    try:
        outcome = read(json.dumps(tree)).intersections[0].id
    except InputError as error:
        outcome = str(error).partition("manifest.yaml: ")[2]
    assert outcome


def test_a_gzipped_manifest_and_accents_that_only_look_alike(read, tmp_path):
    (tmp_path / "m.yaml.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert read_manifest(f"{tmp_path}/m.yaml.gz") == read(CLEAN)
    with pytest.raises(InputError, match="accents stored another way"):
        read(CLEAN.replace("id: no", "id: \u00e9").replace("  no:", "  e\u0301:"))


IDS = st.sampled_from(["..", ".", "/", "_", "~", "null", "1e3", "0x1F", "yes", "a.b"]) | st.text(min_size=1, max_size=9)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(IDS, IDS, IDS)
def test_any_ids_survive_and_stay_inside_the_run_folder_and_one_shard_key(read, site, recording, camera):
    tree = parse_yaml(CLEAN, "")
    (entry,) = tree["intersections"]
    entry["id"], entry["cameras"][0]["id"] = site, camera
    entry["recordings"][0] |= {"id": recording, "views": {camera: entry["recordings"][0]["views"]["no"]}}
    ((found, filmed),) = read(yaml.safe_dump(tree)).recordings()
    assert (found.id, filmed.id, found.cameras[0].id) == (site, recording, camera)
    folder = RunDirectory("/run")
    assert re.fullmatch(r"/run/masks(/[\w%-]+){3}\.jsonl\.gz", folder.masks(site, recording, camera), re.ASCII)
    assert re.fullmatch(r"/run/tracks(/(?!_)[\w%-]+){2}\.parquet", folder.tracks(site, recording), re.ASCII)
    assert re.fullmatch(r"[\w-]+", sample_key(site, recording, camera, 1.2), re.ASCII)


@pytest.mark.parametrize(
    ("mode", "clear", "painted"),
    [("L", 0, 1), ("1", 0, 1), ("I;16", 0, 256), ("RGB", 0, (0, 0, 9)), ("RGBA", (255, 255, 255, 0), (0, 0, 0, 255))],
)
def test_occluders_as_paint_programs_save_them(tmp_path, mode, clear, painted):
    picture = PIL.Image.new(mode, (4, 3), clear)
    picture.putpixel((3, 1), painted)
    picture.save(tmp_path / "o.png")
    assert np.argwhere(read_occluders(Camera(id="a", image_size=(4, 3), occluders=f"{tmp_path}/o.png"))).tolist() == [
        [1, 3]
    ]
    with pytest.raises(InputError, match="is 4 x 3 pixels"):
        read_occluders(Camera(id="a", image_size=(3, 4), occluders=f"{tmp_path}/o.png"))


@given(st.integers(0, 900), st.integers(0, 2000), st.sampled_from([0.5, 5, 12.5]), st.floats(1, 40), st.floats(0.1, 1))
def test_windows_own_each_frame_once_and_overlap(first, count, fps, seconds, overlap):
    frames = range(first, first + count)
    windows = plan_windows(frames, fps, WindowSettings(seconds=seconds, overlap=overlap * seconds))
    assert [frame for window in windows for frame in window.owned] == list(frames)
    for before, after in pairwise(windows):
        assert frames.start <= after.frames.start < after.owned.start < before.frames.stop <= frames.stop


@pytest.mark.parametrize(
    ("polygon", "cause"),
    [
        ("[[0.1, 0.1], [0.9, 0.1], [0.5, 0.8]]", "not shares of 1"),
        ("[[70, 5], [90, 5], [80, 30]]", "outside the image"),
    ],
)
def test_a_private_polygon_that_would_hide_nothing_is_refused(read, polygon, cause):
    with pytest.raises(InputError, match=cause):
        read(CLEAN.replace("    distortion:", f"    private: [{polygon}]\n    distortion:"))
