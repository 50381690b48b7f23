import json

import PIL.Image
import pytest

from rise_ray.inputs import InputError
from rise_ray.reports.llamafactory import export_llamafactory
from rise_ray.scoring.answers.evaluation import score_files
from tests.reports.samples import write_dataset


@pytest.fixture
def export(tmp_path):
    def run(sides=None, word="turn", **options):
        write_dataset(str(tmp_path / "shards"), sides or {"train": "a", "test": "b"}, word)
        export_llamafactory(str(tmp_path / "shards"), str(tmp_path / "out"), **options)
        info = json.loads((tmp_path / "out" / "dataset_info.json").read_text())
        lines = {name: (tmp_path / "out" / own["file_name"]).read_text().splitlines() for name, own in info.items()}
        return {name: list(map(json.loads, own)) for name, own in lines.items()}

    return run


def test_qwens_boxes_are_in_the_pixels_of_the_exported_frames(export, tmp_path):
    record = export(codec="qwen2.5-vl", pixels=40_000)["rise_train"][1]
    assert [PIL.Image.open(tmp_path / "out" / name).size for name in record["images"]] == [(224, 168)] * 5
    question, answer = record["messages"]
    assert (question["role"], question["content"].count("<image>")) == ("user", 5)
    assert answer == {"role": "assistant", "content": "[[90,67,112,84]]"}


def test_the_test_labels_score_full_marks_on_the_exported_questions(export, tmp_path):
    datasets = export(codec="gemini")
    assert {name: len(records) for name, records in datasets.items()} == {"rise_train": 12, "rise_test": 10}
    replies = [record | {"text": record["messages"][1]["content"]} for record in datasets["rise_test"]]
    (tmp_path / "p.jsonl").write_text("\n".join(map(json.dumps, replies)))
    scores = score_files(str(tmp_path / "out" / "rise_test_questions.jsonl"), str(tmp_path / "p.jsonl"))
    assert [scores[metric] for metric in ("choice", "det_f1", "line_f1", "t_iou", "inter_f1")] == [1] * 5


def test_a_second_export_leaves_nothing_of_the_first(export, tmp_path):
    export()
    ((name, records),) = export({"train": "a"}).items()
    left = {str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*.*")}
    assert left == {"dataset_info.json", f"{name}.jsonl", *(image for record in records for image in record["images"])}


def test_other_datasets_in_the_folder_are_not_lost(export, tmp_path):
    export()
    info = tmp_path / "out" / "dataset_info.json"
    info.write_text(mixed := json.dumps(json.loads(info.read_text()) | {"mine": {"file_name": "mine.json"}}))
    with pytest.raises(InputError, match="lists other datasets"):
        export()
    assert info.read_text() == mixed


def test_a_wording_that_would_pass_for_a_picture_is_refused(export):
    with pytest.raises(InputError, match="reserves <image>"):
        export(word="<image>")
