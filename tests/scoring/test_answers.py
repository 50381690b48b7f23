import gzip
import json
import subprocess
import sys
from math import hypot

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from rise_ray.formats.replies import MAX_REPLY
from rise_ray.inputs import InputError
from rise_ray.scoring.answers.box_matching import count_maximum_matching
from rise_ray.scoring.answers.evaluation import format_summary, get_warnings, score_files

BOX_A = [0, 0, 100, 100]
BOX_B = [200, 200, 300, 300]
BOX_C = [500, 500, 600, 600]
OPTIONS = {"A": "slow", "B": "steady", "C": "fast"}


def make_question(answer_format, answer, scope="dynamic", **fields):
    return {"type": "t", "format": answer_format, "scope": scope, "text": "?", "refs": [], "answer": answer, **fields}


def make_choice_question(scope="dynamic"):
    return make_question("choice", "B", scope, options=OPTIONS, credit={"C": 0.5})


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


@pytest.fixture
def score_pairs(tmp_path):
    """Score (question, response) pairs. A response of None is omitted, and other non-strings are written as JSON."""

    def write_and_score(*pairs):
        questions = [{"id": f"q{index}", **question} for index, (question, _) in enumerate(pairs)]
        predictions = [
            {"id": f"q{index}", "text": response if isinstance(response, str) else json.dumps(response)}
            for index, (_, response) in enumerate(pairs)
            if response is not None
        ]
        return score_files(write_jsonl(tmp_path / "q.jsonl", questions), write_jsonl(tmp_path / "p.jsonl", predictions))

    return write_and_score


@pytest.fixture
def questions_path(tmp_path):
    """A file of three choice questions with the ids a, b and c, and a key that is not a question field."""
    questions = [{"id": question_id, "intersection": "x", **make_choice_question()} for question_id in "abc"]
    return write_jsonl(tmp_path / "q.jsonl", questions)


def test_choice_metrics_are_mean_credit_by_scope(score_pairs):
    dynamic_pairs = [(make_choice_question(), response) for response in ("C", "A", "no idea", None)]
    summary = score_pairs((make_choice_question("static"), "B"), *dynamic_pairs)
    assert (summary["choice"], summary["static_choice"], summary["dynamic_choice"]) == (1.5 / 5, 1, 0.5 / 4)
    assert (summary["unparsed"], summary["missing"], summary["det_f1"]) == (2 / 5, 1, None)


def test_box_counts_are_pooled_over_questions(score_pairs):
    summary = score_pairs(
        (make_question("boxes", [BOX_A, BOX_B, BOX_C]), [BOX_A, BOX_A, BOX_B]),
        (make_question("boxes", [BOX_A]), None),
        (make_question("boxes", []), [BOX_C, BOX_B]),
        (make_question("boxes", []), []),
    )
    assert (summary["det_precision"], summary["det_recall"], summary["det_f1"]) == (2 / 5, 2 / 4, 4 / 9)


@pytest.mark.parametrize(("box", "expected_f1"), [([0, 0, 100, 50], 1), ([0, 0, 100, 49.9], 0), ([100, 100, 0, 0], 0)])
def test_boxes_match_at_iou_threshold(score_pairs, box, expected_f1):
    assert score_pairs((make_question("boxes", [BOX_A]), [box]))["det_f1"] == expected_f1


def test_matching_maximizes_match_count_instead_of_iou(score_pairs):
    answer = [[30, 0, 130, 100], [60, 0, 160, 100]]
    response = [[35, 0, 135, 100], [0, 0, 100, 100]]
    assert score_pairs((make_question("boxes", answer), response))["det_f1"] == 1


@given(st.integers(0, 7), st.integers(0, 7), st.integers(0, 2**32))
def test_maximum_matching_equals_scipy(row_count, column_count, seed):
    adjacency = np.random.default_rng(seed).random((row_count, column_count)) < 0.35
    expected = adjacency[linear_sum_assignment(adjacency, maximize=True)].sum()
    assert count_maximum_matching(range(row_count), range(column_count), lambda i, j: adjacency[i, j]) == expected


@pytest.mark.parametrize(
    ("segment", "expected_f1"), [([500, 100, 100, 100], 1), ([100, 100, 500, 200], 1), ([500, 201, 100, 100], 0)]
)
def test_lines_match_within_mean_endpoint_distance_in_either_direction(score_pairs, segment, expected_f1):
    assert score_pairs((make_question("lines", [[100, 100, 500, 100]]), [segment]))["line_f1"] == expected_f1


def test_future_box_metrics_are_means_over_key_frames(score_pairs):
    response = [BOX_A, [250, 200, 350, 300], [800, 900, 900, 1000]]
    summary = score_pairs((make_question("future_boxes", [BOX_A, BOX_B, BOX_C]), response))
    assert summary["t_iou"] == pytest.approx((1 + 1 / 3 + 0) / 3)
    assert summary["c_ade"] == pytest.approx((0 + 50 + 500) / 3)


@pytest.mark.parametrize("response", [None, "soon", [BOX_A, BOX_B], [BOX_A, BOX_B, BOX_C, BOX_C]])
def test_unparsed_future_boxes_score_distance_to_farthest_corner(score_pairs, response):
    summary = score_pairs((make_question("future_boxes", [BOX_A, BOX_B, BOX_C]), response))
    assert summary["c_ade"] == pytest.approx((hypot(950, 950) + hypot(750, 750) + hypot(550, 550)) / 3)
    assert (summary["t_iou"], summary["unparsed"]) == (0, 1)


@pytest.mark.parametrize(
    ("answer", "response", "expected_f1"),
    [
        ([[BOX_A, BOX_B]], [[BOX_B, BOX_A]], 1),
        ([[BOX_A, BOX_B]], [[BOX_A, BOX_C]], 0),
        ([[BOX_A, BOX_B]], [[BOX_A], [BOX_B]], 0),
        ([[BOX_A], [BOX_B]], [[BOX_A]], 2 / 3),
        ([], [], 1),
        ([], [[BOX_A]], 0),
        ([[BOX_A]], [], 0),
        ([], None, 0),
        ([], "nobody", 0),
    ],
)
def test_interaction_f1_is_mean_over_questions(score_pairs, answer, response, expected_f1):
    correct_pair = (make_question("interactions", [[BOX_A], [BOX_B], [BOX_C]]), [[BOX_C], [BOX_B], [BOX_A]])
    summary = score_pairs((make_question("interactions", answer), response), correct_pair)
    assert summary["inter_f1"] == pytest.approx((expected_f1 + 1) / 2)


def test_open_ended_questions_are_not_scored(score_pairs):
    summary = score_pairs((make_question("text", "It stops."), None), (make_choice_question(), "B"))
    assert (summary["scored"], summary["unparsed"], summary["missing"]) == (1, 0, 0)


def test_failed_request_is_excluded_unless_retry_replaces_it(tmp_path, questions_path):
    predictions = [{"id": question_id, "failure": "503"} for question_id in "ab"]
    predictions += [{"id": question_id, "text": "B"} for question_id in "bcz"]
    summary = score_files(questions_path, write_jsonl(tmp_path / "p.jsonl", predictions))
    assert summary.items() >= {"choice": 1, "unparsed": 0, "scored": 2, "failed": 1, "unknown": 1}.items()
    assert len(get_warnings(summary)) == 2
    assert format_summary(summary).splitlines()[1].split() == ["choice", "1.000"]


def test_each_nonzero_problem_count_has_a_distinct_warning():
    warnings = get_warnings({"scored": 9, "failed": 1, "missing": 2, "too_long": 3, "unknown": 4})
    counts, messages = zip(*(warning.split(" ", 1) for warning in warnings), strict=True)
    assert counts == ("1", "2", "3", "4")
    assert len(set(messages)) == 4
    assert get_warnings({"scored": 9, "failed": 0}) == []


def test_prediction_is_parsed_with_its_codec(tmp_path):
    questions = [{"id": question_id, **make_question("boxes", [[0, 500, 100, 1000]])} for question_id in "ab"]
    predictions = [
        {"id": "a", "text": "[[500,0,1000,100]]", "codec": "gemini"},
        {"id": "b", "text": "[[0,140,56,280]]", "codec": {"name": "qwen2.5-vl", "size": [560, 280]}},
    ]
    summary = score_files(write_jsonl(tmp_path / "q.jsonl", questions), write_jsonl(tmp_path / "p.jsonl", predictions))
    assert summary["det_f1"] == 1


def test_gzipped_predictions_with_bom_and_crlf_are_read(tmp_path, questions_path):
    text = '\ufeff{"id": "a", "text": "B", "seconds": 1}\r\n\r\n{"id": "b", "text": null}'
    (tmp_path / "p.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    summary = score_files(questions_path, str(tmp_path / "p.jsonl.gz"))
    assert (summary["choice"], summary["unparsed"], summary["missing"]) == (1 / 3, 2 / 3, 1)


@pytest.mark.parametrize(
    ("questions", "predictions", "message_pattern"),
    [
        pytest.param([make_choice_question()], [{"id": "a", "reply": "B"}], "p.jsonl: line 1: text", id="missing text"),
        pytest.param(
            [make_choice_question()],
            [{"id": "a", "text": "A"}, {"id": "a", "text": "B"}],
            "p.jsonl: id 'a'",
            id="conflicting responses",
        ),
        pytest.param(
            [make_choice_question()], [{"id": "a", "text": "A"}] * 2, "p.jsonl: id 'a'", id="duplicate responses"
        ),
        pytest.param(
            [{"text": "B"}],
            [make_choice_question() | {"id": "a"}],
            "p.jsonl: .*q.jsonl.*--questions",
            id="swapped files",
        ),
        pytest.param([make_choice_question()] * 2, [], "q.jsonl: 2 .*'a'", id="duplicate question ids"),
        pytest.param([make_choice_question() | {"credits": {}}], [], "q.jsonl: line 1: .*'credit'", id="misspelt key"),
        pytest.param([make_choice_question() | {"answer": "E"}], [], "q.jsonl: line 1: .*'E'", id="invalid answer"),
        pytest.param([], [], "q.jsonl: ", id="no questions"),
    ],
)
def test_invalid_file_raises_input_error_with_its_location(tmp_path, questions, predictions, message_pattern):
    questions_path = write_jsonl(tmp_path / "q.jsonl", [{"id": "a", **question} for question in questions])
    predictions_path = write_jsonl(tmp_path / "p.jsonl", predictions)
    with pytest.raises(InputError, match=message_pattern):
        score_files(questions_path, predictions_path)


def test_response_length_limit_excludes_thinking_block(tmp_path, questions_path):
    padding = " " * MAX_REPLY
    predictions = [{"id": "a", "text": f"B{padding}"}, {"id": "b", "text": f"<think>{padding}</think>B"}]
    summary = score_files(questions_path, write_jsonl(tmp_path / "p.jsonl", predictions))
    assert (summary["too_long"], summary["choice"]) == (1, 1 / 3)
    assert any(f"{MAX_REPLY:,}" in warning for warning in get_warnings(summary))


def test_answer_evaluation_imports_no_ray_torch_or_numpy():
    code = "import sys, rise_ray.scoring.answers.evaluation; print({'ray', 'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
