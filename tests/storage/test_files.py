import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rise_ray.inputs import InputError
from rise_ray.storage import files
from tests.pipeline.faulty_s3 import faulty


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else request.getfixturevalue("s3")


@pytest.mark.parametrize("name", ["a/b.txt", "café 1/[x] 50%25 #1?.txt", "a::b/c+d.txt"])
def test_write_read_list_and_remove(root, name):
    path = files.join(root, name)
    files.write_bytes(path, b"one")
    before = files.stamp(path)
    assert files.listing(root) == {name: before}
    assert files.is_folder(files.parent(path))
    assert not files.is_folder(path)
    files.write_bytes(path, b"other")
    assert files.read_bytes(path) == b"other"
    assert files.stamp(path) != before
    files.remove(path)
    files.remove(path)
    assert not files.exists(path)
    assert files.listing(files.join(root, "absent")) == {}
    with pytest.raises(InputError, match="no such file"):
        files.read_bytes(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(root):
    path = files.join(root, "file")
    files.write_bytes(path, b"old")

    def fail():
        with files.create(path) as file:
            file.write(b"new")
            assert files.read_bytes(path) == b"old"
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert files.read_bytes(path) == b"old"
    assert list(files.listing(root)) == ["file"]


def test_an_empty_file_and_a_folder(root):
    path = files.join(root, "file")
    files.write_bytes(path, b"")
    assert files.read_bytes(path) == b""
    files.write_bytes(files.join(root, "folder/file"), b"")
    for folder in (root, files.join(root, "folder")):
        with pytest.raises(InputError, match="no such file"):
            files.read_bytes(folder)


def test_a_folder_that_a_console_made_is_no_file(s3):
    files.filesystem(s3).call_s3("put_object", Bucket=s3.removeprefix("s3://"), Key="videos/")
    files.write_bytes(f"{s3}/videos/1.ts", b"x")
    assert list(files.matching(f"{s3}/videos/*")) == list(files.listing(f"{s3}/videos")) == ["1.ts"]


def test_patterns_know_only_the_star(root):
    for name in ("[a]1.ts", "[a]2.ts", "a3.ts", ".[a]4.ts", "[a]5.ts/inner.ts"):
        files.write_bytes(files.join(root, name), b"x")
    assert list(files.matching(files.join(root, "*[a]*.ts"))) == ["[a]1.ts", "[a]2.ts"]
    assert list(files.matching(files.join(root, "[a]1.ts"))) == ["[a]1.ts"]
    assert files.matching(files.join(root, "[a]5.ts")) == files.matching(files.join(root, "absent/*")) == {}


def test_links_are_followed(tmp_path):
    files.write_bytes(f"{tmp_path}/real/a", b"1")
    os.symlink(tmp_path / "real", tmp_path / "folder")
    os.symlink(tmp_path / "real/a", tmp_path / "real/b")
    os.symlink(tmp_path / "gone", tmp_path / "real/c")  # listed, so that reading it names what is missing
    before = files.matching(f"{tmp_path}/folder/*")
    assert list(before) == ["a", "b", "c"]
    assert before == files.listing(f"{tmp_path}/folder")
    os.utime(tmp_path / "real/a", (5, 5))
    assert files.matching(f"{tmp_path}/folder/*")["b"] == files.stamp(f"{tmp_path}/folder/b") != before["b"]
    assert files.listing(str(tmp_path))["folder/b"] == files.stamp(f"{tmp_path}/real/a")
    assert files.matching(f"{tmp_path}/*") == {}


def test_a_folder_that_may_not_be_listed_is_not_an_empty_one(tmp_path, monkeypatch):
    def scan(path, scan=os.scandir):  # permissions do not bind root
        if path.endswith(("lost+found", "private")):
            raise PermissionError(path)
        return scan(path)

    (tmp_path / "lost+found").mkdir()
    monkeypatch.setattr(os, "scandir", scan)
    assert files.listing(str(tmp_path)) == {}
    (tmp_path / "private").mkdir()
    with pytest.raises(PermissionError):
        files.listing(str(tmp_path))


def test_an_upload_s_parts_are_of_one_size_as_some_servers_require(s3, monkeypatch):
    monkeypatch.setattr(files.filesystem(s3), "default_block_size", 5 << 20)
    content = os.urandom(13 << 20)
    with faulty() as requests, files.create(f"{s3}/file") as file:
        file.write(content[: 6 << 20])
        file.write(content[6 << 20 :])
    assert [len(request.body) >> 20 for request in requests if request.method == "PUT"] == [5, 5, 3]
    assert files.read_bytes(f"{s3}/file") == content


def test_paths_are_resolved_against_a_folder():
    assert files.resolve("../b/c", "s3://bucket/a") == "s3://bucket/b/c"
    assert files.resolve("s3://other/x", "/data") == "s3://other/x"
    assert files.resolve("/x/./y", "s3://bucket") == "/x/y"
    with pytest.raises(InputError, match="unknown kind of path"):
        files.exists("gs://bucket/file")


@given(st.text(min_size=1), st.text(min_size=1))
def test_safe_names_are_distinct_and_hold_no_separator(one, other):
    assert (files.safe_name(one) == files.safe_name(other)) == (one == other)
    assert not set(files.safe_name(one)) & set("/\\.~* \0")
