"""What drawn shapes make of a manifest's priors and occluders."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely

from rise_ray.editing.drawings import Drawings
from rise_ray.formats.priors import Priors
from rise_ray.formats.rigs import Ground
from rise_ray.qa.road import Road
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.occluders import read_occluders
from rise_ray.review.priors.sight import Sight
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from tests.pipeline.helpers import edited
from tests.review.sites import Person, scene

LINE = {"kind": "stop_line", "lines": [[[1, 2], [3, 4]]]}
REGION = {"kind": "signal_region", "camera": "cam1", "group": "N", "lines": [[[30, 40], [20, 10]]]}


@pytest.fixture
def manifest(tmp_path_factory):
    return scene(tmp_path_factory)


def plan(manifest, out=None, how=Drawings.plan):
    folder = RunDirectory.at(out or str(Path(manifest).parents[1] / "out"))
    return how(folder, [str(manifest)], read_manifest(str(manifest)))


def drawn(manifest):
    return plan(manifest, how=Drawings.apply).manifest.intersections[0]


def keys_of(person, kind):
    return [key for key, shape in person.state["shapes"].items() if shape["kind"] == kind]


def test_shapes_are_added_changed_and_deleted_and_the_rest_stay(manifest):
    ada, before = Person(manifest, "priors"), Road.of(drawn(manifest)).priors
    lane, crosswalk = keys_of(ada, "lane")[2], keys_of(ada, "crosswalk")[0]
    ada.save({"new": LINE, crosswalk: None, lane: ada.state["shapes"][lane] | {"movements": ["left"]}, "box": REGION})
    expected = before.model_dump()
    expected["stop_lines"].append(((1, 2), (3, 4)))
    expected["lanes"][2]["movements"] = ["left"]
    expected["views"] = {"cam1": {"signal_regions": [{"group": "N", "box": (20, 10, 30, 40)}]}}
    del expected["crosswalks"][0]
    assert Road.of(drawn(manifest)).priors == Priors.model_validate(expected)
    assert Priors.read(str(manifest.with_name("priors.json"))) == before

    ada.undo()
    assert plan(manifest).manifest == read_manifest(str(manifest))


def test_planning_writes_nothing_and_keys_follow_the_content(manifest, s3):
    ada = Person(manifest, "priors")
    ada.save({"new": LINE})
    path = plan(manifest, s3).manifest.intersections[0].priors
    stamp = files.stamp(path)
    assert not files.listing(s3)
    ada.save({"new": None, "again": LINE})
    assert plan(manifest, s3, Drawings.apply).manifest.intersections[0].priors == path
    assert (files.stamp(path), Priors.read(path).stop_lines[-1]) == (stamp, ((1, 2), (3, 4)))


def test_occluders_are_painted_over_the_manifests_picture(manifest):
    def box(kind, x1, y1, x2, y2):
        return {"kind": kind, "camera": "cam0", "lines": [[[x1, y1], [x2, y1], [x2, y2], [x1, y2]]]}

    before = drawn(manifest)
    expected = read_occluders(before.cameras[0])
    assert expected[:, :320].any()
    expected[:, :320], expected[300:310, 100:130] = False, True
    Person(manifest, "priors").save({"a": box("occluder", 100, 300, 130, 310), "b": box("clearing", -9, -9, 320, 999)})
    after = drawn(manifest)
    assert np.array_equal(read_occluders(after.cameras[0]), expected)
    assert (after.priors, after.cameras[1:]) == (before.priors, before.cameras[1:])


@pytest.mark.parametrize("mount", ["corners", "fisheye"])
def test_what_is_drawn_in_one_view_lies_on_the_same_road_in_the_others(tmp_path_factory, mount):
    manifest, ends = scene(tmp_path_factory, mount), np.array([(-6, -5, 0), (7, 4, 0)])
    ada, cameras = Person(manifest, "priors"), drawn(manifest).cameras
    clicked = cameras[0].calibration().project(ends)[0] + 0.5
    lifted = np.array(ada.post("priors/lift", clicked.tolist(), camera="cam0").json())
    assert lifted == pytest.approx(ends, abs=2e-3)
    views = ada.save({"new": LINE | {"lines": [lifted[:, :2].tolist()]}})["views"]
    for camera in cameras[1:]:
        bent = shapely.LineString(views[camera.id]["figures"]["new"]["outline"])
        along = camera.calibration().project(np.linspace(*ends, 50))[0] + 0.5
        assert shapely.distance(bent, shapely.points(along)).max() < 0.3


def test_a_pixel_meets_a_curved_road_and_the_sky_meets_none(manifest):
    ground = Ground(origin=(0, 0), coefficients=(0.3, 0.03, -0.02, -4e-4, 0, -2e-4))
    camera, x, y = drawn(manifest).cameras[0].calibration(), np.array([0, -10.0, 9]), np.array([0, 8.0, 12])
    points = np.c_[x, y, ground.height(x, y)]
    assert Sight(camera, ground).lift(camera.project(points)[0] + 0.5) == pytest.approx(points, abs=1e-3)
    assert "not on the road" in Person(manifest, "priors").post("priors/lift", [[320, 1]], camera="cam0").text


def test_a_conflict_applies_neither_edit_until_someone_chooses(manifest):
    ada = Person(manifest, "priors")
    ada.save({"line": LINE})
    bob, moved = Person(manifest, "priors", "Bob"), LINE | {"lines": [[[5, 6], [7, 8]]]}
    ada.save({"line": LINE | {"lines": [[[0, 0], [9, 9]]]}})
    ada.save({"line": moved, "other": LINE | {"lines": [[[2, 2], [4, 4]]]}})
    rivals = bob.save({"line": None})["conflicts"]["line"]
    assert [(rival["by"][:3], bool(rival["value"])) for rival in rivals] == [("Ada", True), ("Bob", False)]
    assert Road.of(drawn(manifest)).priors.stop_lines[-2:] == [((1, 2), (3, 4)), ((2, 2), (4, 4))]
    (problem,) = plan(manifest).problems
    assert all(word in problem for word in ("Ada", "Bob", "conflict"))

    assert not bob.save({"line": moved})["conflicts"]
    assert Road.of(drawn(manifest)).priors.stop_lines[-2] == ((5, 6), (7, 8))
    assert not plan(manifest).problems


def test_edits_that_no_longer_apply_are_listed_and_attach_to_nothing_else(manifest):
    ada, path = Person(manifest, "priors"), manifest.with_name("priors.json")
    first, views = keys_of(ada, "stop_line")[0], ada.state["views"]
    pole = {"kind": "occluder", "lines": [[[1, 1], [9, 1], [1, 9]]]}
    ada.save({first: LINE, "new": LINE | {"basis": views["cam0"]["basis"]}})
    ada.save({name: pole | {"camera": name, "basis": views[name]["basis"]} for name in ("cam1", "cam2")})
    priors = json.loads(path.read_text())
    path.write_text(json.dumps(priors | {"stop_lines": priors["stop_lines"][1:]}))
    with edited(manifest) as site:
        site["cameras"][0]["world_to_camera"][0][3] += 20
        site["cameras"][1]["image_size"] = [1280, 720]
        del site["cameras"][2], site["recordings"][0]["views"]["cam2"]
    drawings = plan(manifest)
    assert drawings.manifest == read_manifest(str(manifest))
    reasons = "no longer has the shape", "moved by 20 m", "image_size has changed", "no such camera"
    assert all(reason in line and "Ada" in line for reason, line in zip(reasons, drawings.problems, strict=True))
    assert not ada.save({edit["key"]: "given" for edit in ada.look()["unapplied"]})["unapplied"]


def test_drawings_that_were_copied_into_the_file_are_not_applied_twice(manifest):
    ada = Person(manifest, "priors")
    ada.save({"new": LINE, keys_of(ada, "stop_line")[0]: LINE | {"lines": [[[0, 0], [9, 9]]]}})
    head = keys_of(ada, "signal_head")[0]
    ada.save({"box": REGION, head: ada.state["shapes"][head] | {"group": "other"}})
    manifest.with_name("priors.json").write_bytes(files.read_bytes(drawn(manifest).priors))
    assert (plan(manifest).manifest, plan(manifest).problems) == (read_manifest(str(manifest)), [])


@pytest.mark.parametrize("change", [None, LINE | {"lines": [[[5, 6], [7, 8]]]}])
def test_a_copied_drawing_that_is_changed_and_copied_again_does_not_come_back(manifest, change):
    def copy():
        manifest.with_name("priors.json").write_bytes(files.read_bytes(drawn(manifest).priors))

    ada = Person(manifest, "priors")
    ada.save({"new": LINE})
    copy()
    ada.look()
    ada.save({keys_of(ada, "stop_line")[-1]: change})
    copy()
    assert plan(manifest).manifest == read_manifest(str(manifest))


def test_a_real_lanelet2_map_is_shown_and_changed(manifest, shared):
    with edited(manifest) as site:
        site |= {"priors": str(shared / "maps/map_relink_law_save.osm"), "map_origin": [0, 0]}
    ada, before = Person(manifest, "priors"), Road.of(drawn(manifest)).priors
    assert len(keys_of(ada, "lane")) == 20
    assert any(view["figures"] for view in ada.state["views"].values())
    ada.save({keys_of(ada, "lane")[0]: None})
    assert Road.of(drawn(manifest)).priors == before.model_copy(update={"lanes": before.lanes[1:]})


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ({"kind": "lane", "lines": [[[0, -3], [9, -3]], [[0, 0], [9, 0]]]}, "edges cross"),
        ({"kind": "lane", "lines": [[[0, 3], [9, 0]], [[0, 0], [9, 0]]]}, "width apart"),
        ({"kind": "stop_line", "lines": [[[1, 1], [1, 1]]]}, "must lie apart"),
        ({"kind": "crosswalk", "lines": [[[1, 1], [2, 2]]]}, "points"),
        ({"kind": "occluder", "lines": [[[1, 1], [2, 2], [3, 1]]]}, "in one view"),
        ({"kind": "signal_region", "camera": "cam0", "lines": [[[1, 1], [700, 9]]]}, "inside the image"),
    ],
)
def test_a_shape_that_a_run_could_not_use_is_refused(manifest, shape, reason):
    reply = Person(manifest, "priors").send(body={"entries": {"new": shape}})
    assert (reply.status_code, reason in reply.json()["error"]) == (400, True)
    assert not manifest.with_name("reviews").exists()
