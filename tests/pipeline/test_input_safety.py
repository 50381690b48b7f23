"""No command deletes or replaces a file that it did not write."""

import shutil

import pytest

from rise_ray import api
from rise_ray.inputs import InputError
from tests.pipeline.helpers import contents, edited, manifests, quick, stamps


def move_masks(inputs, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(inputs / "north/cam0.masks.jsonl.gz", destination)
    with edited(manifests(inputs)[0]) as intersection:
        intersection["recordings"][0]["views"]["cam0"]["masks"] = str(destination)
    return destination.read_bytes()


@pytest.mark.parametrize("has_run_before", [False, True])
@pytest.mark.parametrize("new_id", [None, "mast"])
def test_input_under_masks_outlives_its_camera(out, inputs, tmp_path, has_run_before, new_id):
    directory = out if has_run_before else tmp_path / "new"
    path = directory / "masks/north/r0/cam0.jsonl.gz"
    content = move_masks(inputs, path)
    api.segment(manifests(inputs), directory, quick())
    with edited(manifests(inputs)[0]) as intersection:
        view = intersection["recordings"][0]["views"].pop("cam0")
        if new_id:
            intersection["cameras"][0]["id"] = new_id
            intersection["recordings"][0]["views"][new_id] = view
    assert not api.segment(manifests(inputs), directory).failures
    assert path.read_bytes() == content


@pytest.mark.parametrize("linked_name", ["masks", "masks/north"])
def test_input_behind_a_link_under_masks_is_kept(out, inputs, tmp_path, linked_name):
    shutil.move(out / linked_name, tmp_path / "disk")
    (out / linked_name).symlink_to(tmp_path / "disk")
    path = (out / "masks/north/r0/cam0.jsonl.gz").resolve()
    content = move_masks(inputs, path)
    assert api.segment(manifests(inputs), out, quick("windows.seconds=5"))["segment"].done == 2
    assert path.read_bytes() == content


def test_files_that_the_user_adds_to_a_run_are_kept(out, inputs, no_workers):
    for name in ("tracks/north/r0-backup.parquet", "rigs/north/r0.old.json", "reports/recordings/north/r0/figure.png"):
        (out / name).write_text("mine")
    before = stamps(out)
    api.run(manifests(inputs), out)
    assert stamps(out) == before


def test_demo_is_refused_in_another_run(out, no_workers):
    before = stamps(out)
    with pytest.raises(InputError, match="other manifests"):
        api.demo(out)
    assert stamps(out) == before


def test_masks_that_would_replace_a_former_input_are_refused(out, inputs, scenes):
    path = out / "masks/north/r0/cam0.jsonl.gz"
    content = move_masks(inputs, path)
    api.segment(manifests(inputs), out)
    with edited(manifests(inputs)[0]) as intersection:
        intersection["recordings"][0]["views"]["cam0"]["masks"] = str(scenes / "north/cam1.masks.jsonl.gz")
    with pytest.raises(InputError, match="is or was an input"):
        api.segment(manifests(inputs), out)
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", ["masks/north/r0/cam1.jsonl.gz", "work/segments/a/b/c.gz", "work/imports/a.gz"])
@pytest.mark.parametrize("uses_link", [False, True])
def test_input_where_the_run_writes_is_refused(out, inputs, tmp_path, no_workers, name, uses_link):
    (tmp_path / "link").symlink_to(out)
    move_masks(inputs, (tmp_path / "link" if uses_link else out) / name)
    before = stamps(out)
    with pytest.raises(InputError, match="an input"):
        api.track(manifests(inputs), out)
    assert stamps(out) == before


def test_export_and_check_do_not_replace_an_input(out, inputs):
    shutil.move(inputs / "north/signals.csv", inputs / "north/conflicts.csv")
    shutil.move(inputs / "north/cam0.occluders.png", inputs / "north/coverage.png")
    shutil.move(inputs / "north/priors.json", inputs / "north/r0.json")
    with edited(manifests(inputs)[0]) as intersection:
        intersection["recordings"][0]["signals"] = "conflicts.csv"
        intersection["cameras"][0]["occluders"] = "coverage.png"
        intersection["priors"] = "r0.json"
    api.track(manifests(inputs), out)
    before = contents(inputs, "north")
    for write in (
        lambda: api.export_csv(out, inputs / "north"),
        lambda: api.export_openlabel(out, inputs),
        lambda: api.check(manifests(inputs), pictures=inputs),
    ):
        with pytest.raises(InputError, match="an input"):
            write()
    assert contents(inputs, "north") == before


@pytest.mark.parametrize("name", ["reports/index.html", "shards/README.md", "tracks/a/b.parquet"])
@pytest.mark.parametrize("command", [api.segment, api.run, api.demo])
def test_directory_with_a_foreign_output_file_is_refused(scenes, tmp_path, no_workers, name, command):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        command(*[] if command is api.demo else [manifests(scenes)], tmp_path, quick())
    assert list(stamps(tmp_path)) == [name]


def test_directory_with_unrelated_files_is_accepted(scenes, in_process, tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/notes.txt").write_text("mine")
    assert api.segment(manifests(scenes), tmp_path, quick())["segment"].done == 2
    assert (tmp_path / "reports/notes.txt").read_text() == "mine"


def test_release_does_not_replace_a_foreign_readme(out, tmp_path):
    (tmp_path / "1.0").mkdir()
    (tmp_path / "1.0/README.md").write_text("mine")
    with pytest.raises(InputError, match=r"README\.md"):
        api.export_release(out, tmp_path, "1.0", __file__)
    assert list(stamps(tmp_path / "1.0")) == ["README.md"]
