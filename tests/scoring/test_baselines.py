import numpy as np
import pytest

from rise_ray.formats.questions import BoxesQuestion, ChoiceQuestion, Clip, FutureBoxesQuestion, InteractionsQuestion
from rise_ray.formats.tracks import Observations
from rise_ray.scoring.answers.baselines import (
    BOX_PRIOR_LABEL,
    EMPTY_LABEL,
    TEXT_ONLY_LABEL,
    UNIFORM_LABEL,
    score_baselines,
)
from rise_ray.scoring.answers.blind_baselines import BoxPriorBaseline, TextOnlyBaseline
from rise_ray.scoring.answers.constant_velocity import predict_constant_velocity

BASE_FIELDS = {"id": "q", "type": "t", "scope": "dynamic", "text": "?"}
OPTION_TEXTS = ["left", "straight", "right"]


def make_leaking_questions(leak, count, seed):
    """Return `count` choice questions whose answer is determined by the feature `leak`."""
    rng = np.random.default_rng(seed)
    questions = []
    for _ in range(count):
        options = rng.permutation(OPTION_TEXTS).tolist()
        text_index, box_index, random_index = rng.integers(3, size=3).tolist()
        correct_option = {
            "majority": "left",
            "option_order": options[2],
            "text": OPTION_TEXTS[text_index],
            "refs": OPTION_TEXTS[box_index],
            "none": OPTION_TEXTS[random_index],
        }[leak]
        fields = {"text": f"variant {text_index}", "refs": [(300 * box_index, 0, 300 * box_index + 50, 50)]}
        answer = "ABC"[options.index(correct_option)]
        questions.append(
            ChoiceQuestion(**BASE_FIELDS | fields, options=dict(zip("ABC", options, strict=True)), answer=answer)
        )
    return questions


def make_future_boxes_question(start_x, step_x):
    """Return a question whose box starts at `start_x` and moves by `step_x` grid units per key frame."""
    boxes = [(start_x + step_x * index, 100, start_x + step_x * index + 50, 150) for index in range(4)]
    return FutureBoxesQuestion(**BASE_FIELDS, refs=boxes[:1], answer=boxes[1:])


@pytest.mark.parametrize(
    ("leak", "text_only_accuracy", "box_prior_accuracy"),
    [("majority", 1, 1), ("option_order", 1, 1), ("text", 1, 1), ("refs", 1 / 3, 1), ("none", 1 / 3, 1 / 3)],
)
def test_baselines_exceed_chance_only_when_their_features_leak_the_answer(leak, text_only_accuracy, box_prior_accuracy):
    train_questions = make_leaking_questions(leak, 150, 0)
    test_questions = make_leaking_questions(leak, 300, 1)
    for baseline_class, expected in ((TextOnlyBaseline, text_only_accuracy), (BoxPriorBaseline, box_prior_accuracy)):
        baseline = baseline_class(train_questions)
        accuracy = np.mean([baseline.predict_answer(question) == question.answer for question in test_questions])
        assert accuracy == pytest.approx(expected, abs=0.08)


def test_text_only_baseline_predicts_highest_scoring_training_answer():
    frequent_answer = [(0, 0, 50, 50)]
    answers = ([(500, 0, 600, 50)], frequent_answer, [], frequent_answer)
    questions = [BoxesQuestion(**BASE_FIELDS, answer=answer) for answer in answers]
    assert TextOnlyBaseline(questions).predict_answer(questions[0]) == frequent_answer


def test_box_prior_baseline_predicts_displacement_of_nearest_neighbours():
    train_questions = [make_future_boxes_question(x, 30) for x in range(100, 110)]
    train_questions += [make_future_boxes_question(x, -30) for x in range(800, 810)]
    baseline = BoxPriorBaseline(train_questions)
    assert baseline.predict_answer(make_future_boxes_question(120, 0)) == make_future_boxes_question(120, 30).answer
    assert baseline.predict_answer(make_future_boxes_question(790, 0)) == make_future_boxes_question(790, -30).answer


def test_untrained_box_prior_baseline_predicts_stationary_box():
    answer = BoxPriorBaseline([]).predict_answer(make_future_boxes_question(120, 30))
    assert answer == make_future_boxes_question(120, 0).answer


def test_untrained_baselines_answer_only_supported_formats():
    questions = [
        ChoiceQuestion(**BASE_FIELDS, options={"A": "a", "B": "b"}, answer="B", credit={"A": 0.5}),
        InteractionsQuestion(**BASE_FIELDS | {"id": "i"}, answer=[]),
    ]
    summaries = {label: result.compute_summary() for label, result in score_baselines([], questions, {}).items()}
    assert {label: (summary["choice"], summary["inter_f1"]) for label, summary in summaries.items()} == {
        UNIFORM_LABEL: (0.75, None),
        TEXT_ONLY_LABEL: (0.5, 1),
        BOX_PRIOR_LABEL: (0.5, 1),
        EMPTY_LABEL: (None, 1),
    }


def test_constant_velocity_uses_only_observed_frames():
    frames = np.tile(np.arange(20, 60), 2)
    # The box moves 10 grid units per clip frame, and jumps to 0 after the last observed frame.
    x1 = np.where(frames <= 28, 200 + 10.0 * (frames - 20), 0)
    observations = Observations(
        frame=frames,
        camera=np.repeat(["north", "south"], 40),
        track_id=np.zeros(80, int),
        mask_id=np.zeros(80, int),
        category=np.full(80, "car"),
        x1=x1,
        y1=np.repeat([50.0, 400.0], 40),
        x2=x1 + 100,
        y2=np.repeat([75.0, 450.0], 40),
        agreement=np.ones(80),
    )
    untracked_question = make_future_boxes_question(700, 0).model_copy(update={"id": "untracked"})
    questions = [make_future_boxes_question(100, 0), untracked_question]
    clip = Clip(intersection="i", recording="r", camera="north", start=2.0, questions=questions)
    answers = predict_constant_velocity(clip, observations, 10, (2000, 500))
    assert np.allclose(answers["q"], [(100 + 10 * frame, 100, 150 + 10 * frame, 150) for frame in (9, 14, 19)])
    assert answers["untracked"] == untracked_question.answer
