import json
import os
import shutil
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rise_ray.formats.edit_log import Log, log_keys
from rise_ray.formats.edits import Draft, Edit, History
from rise_ray.inputs import InputError
from rise_ray.storage import files


def edit(number, after=(), undoes=None, second=0):
    content = {"body": str(number)} if undoes is None else {"undoes": f"{undoes:032x}"}
    time = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=second)
    return Edit[str](id=f"{number:032x}", author="a", time=time, after=[f"{n:032x}" for n in after], **content)


def draft(body, after=()):
    return Draft[str](id=uuid.uuid4().hex, author="Zoë", after=after, body=body)


def log(root, scope=("../a b", "007")):
    return Log(str(root), "notes", scope, Edit[str])


@given(st.lists(st.tuples(st.sets(st.integers(0, 20), max_size=3), st.integers(0, 5)), max_size=20), st.randoms())
def test_order_follows_what_authors_saw_whatever_their_clocks_say(plan, random):
    edits, ancestors = [], []
    for number, (wanted, second) in enumerate(plan):
        parents = [parent for parent in wanted if parent < number]
        edits.append(edit(number, parents, second=second))
        ancestors.append(set(parents).union(*(ancestors[parent] for parent in parents)))
    history = History(random.sample(edits, len(edits)))
    assert history.edits == History(edits).edits
    for later, seen in enumerate(ancestors):
        assert {n for n, earlier in enumerate(edits) if history.saw(edits[later], earlier)} == seen
        assert all(history.edits.index(edits[n]) < history.edits.index(edits[later]) for n in seen)
    some = [one for one in history.edits if random.random() < 0.5]
    overruled = set().union(*(ancestors[int(one.body)] for one in some))
    assert history.latest(some) == [one for one in some if int(one.body) not in overruled]
    assert history.heads == [one.id for one in history.latest(history.edits)]


def test_an_undoing_can_be_undone():
    edits = [edit(0), edit(1, [0]), edit(2, undoes=1), edit(3, undoes=2), edit(4, undoes=3)]
    standing = [[one.change for one in History(edits[:count]).standing] for count in range(2, 6)]
    assert standing == [["0", "1"], ["0"], ["0", "1"], ["0"]]


@pytest.mark.parametrize("store", ["tmp_path", "s3"])
def test_two_writers_keep_both_edits_and_see_the_conflict(store, request):
    root = str(request.getfixturevalue(store))
    one, other = log(root), log(root)
    assert one.key() is None
    first = one.add(draft("first"))
    heads, key = other.read().heads, one.key()
    one.add(sent := draft("mine", heads))
    other.add(draft("theirs", heads))
    before = files.listing(root)
    assert one.add(sent).change == "mine"
    assert files.listing(root) == before
    history = one.read()
    assert history is one.read()
    assert history.edits[0] == first
    assert [edit.change for edit in history.latest(history.standing)] == ["mine", "theirs"]
    assert log_keys(root, "notes") == {"%2E%2E%2Fa%20b/007": other.key()}
    assert other.key() != key
    other.add(draft("settled", history.heads))
    assert [edit.change for edit in one.read().latest(one.read().standing)] == ["settled"]


def test_the_pack_of_a_long_log_is_only_a_cache(tmp_path):
    folder = Path(log(tmp_path).folder)
    folder.mkdir(parents=True)
    for number in range(300):
        (folder / f"{number:032x}.json").write_text(edit(number).model_dump_json())
    (folder / ".DS_Store").write_text("")
    whole = log(tmp_path).read().edits
    (pack,) = (tmp_path / "work").rglob("*.jsonl")
    (folder / f"{0:032x}.json").unlink()
    added = log(tmp_path).add(draft("new"))
    assert sorted(log(tmp_path).read().edits, key=str) == sorted([*whole[1:], added], key=str)
    pack.write_text("{")
    assert len(log(tmp_path).read().edits) == 300
    shutil.rmtree(tmp_path / "work")
    assert len(log(tmp_path).read().edits) == 300


def test_an_edit_of_a_later_format_is_named_and_not_skipped(tmp_path):
    path = Path(log(tmp_path).folder) / f"{log(tmp_path).add(draft('x')).id}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match=f"{path.name}: format_version: is 2.*upgrade"):
        log(tmp_path).read()


def test_a_log_that_may_not_be_listed_is_not_taken_for_an_empty_one(tmp_path, monkeypatch):
    def refusing(path, scandir=os.scandir):
        if path == log(tmp_path).folder:
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    assert log_keys(str(tmp_path), "notes") == {}
    log(tmp_path).add(draft("x"))
    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(InputError, match="007: its edits cannot be read"):
        log_keys(str(tmp_path), "notes")
