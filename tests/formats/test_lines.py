import gzip

import pytest
from pydantic import TypeAdapter

from rise_ray.formats.lines import MAX_LINE, read_lines, write_lines
from rise_ray.inputs import InputError

KIND = TypeAdapter(dict[str, int])
CLEAN = '{"é": 1}\n{"a\u2028b": 2}\n'
RECORDS = [{"é": 1}, {"a\u2028b": 2}]


def read(path, content):
    path.write_bytes(content)
    return list(read_lines(str(path), KIND))


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_the_same_records_give_the_same_bytes(tmp_path, name):
    for folder in "xy":
        write_lines(f"{tmp_path}/{folder}/{name}", KIND, RECORDS)
    assert (tmp_path / "x" / name).read_bytes() == (tmp_path / "y" / name).read_bytes()
    assert list(read_lines(f"{tmp_path}/x/{name}", KIND)) == RECORDS


@pytest.mark.parametrize("text", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.strip(), f"\n {CLEAN} \n\n"])
def test_files_as_editors_save_them(tmp_path, text):
    assert read(tmp_path / "a.jsonl", text.encode()) == RECORDS
    assert read(tmp_path / "a.JSONL.GZ", gzip.compress(text.encode()) + gzip.compress(b"\n")) == RECORDS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", b'{"a": 1}\n{"a": "x"}', "line 2: a: Input should be a valid integer"),
        ("a", b'{"a": 1, "a": 2}', 'line 1: .*duplicate key "a"'),
        ("a", b'{"a": 1}\n\n{"a":', "line 3: .*one whole JSON object a line"),
        ("a", b"[" * 100_000, "line 1: recursion limit"),
        ("a", CLEAN.encode("utf-16"), "as UTF-8"),
        ("a", gzip.compress(CLEAN.encode()), "gzipped only if its name ends in .gz"),
        ("a.gz", CLEAN.encode(), "gzipped only if its name ends in .gz"),
        ("a.gz", gzip.compress(CLEAN.encode())[:-9], "save it whole"),
        ("a.gz", gzip.compress(b" " * (1 << 20)) * (MAX_LINE >> 12), "line 1: is over 16 MB"),
    ],
    ids=range(9),
)
def test_faults_are_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, content)


def test_unwanted_lines_are_not_parsed(tmp_path):
    (tmp_path / "a").write_text('broken\n{"a": 1}\n')
    assert list(read_lines(f"{tmp_path}/a", KIND, lambda line: "1" in line)) == [{"a": 1}]
