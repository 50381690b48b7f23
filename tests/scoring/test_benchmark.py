import pytest

from rise_ray.formats.predictions import Contestant, Prediction
from rise_ray.formats.questions import ChoiceQuestion, Clip
from rise_ray.inputs import InputError
from rise_ray.scoring.answers.benchmark import compute_benchmark
from rise_ray.scoring.answers.evaluation import score_predictions

CLIPS = [
    Clip(
        intersection=intersection,
        recording="r",
        camera=camera,
        start=start,
        questions=[
            ChoiceQuestion(
                id=f"{intersection} {camera} {start} {scope}",
                type=scope,
                scope=scope,
                text="?",
                options={"A": "a", "B": "b"},
                answer="A",
            )
            for scope in ("static", "dynamic")
        ],
    )
    for intersection in ("east", "west")
    for camera in ("c0", "c1", "c2")
    for start in (0, 4, 8, 12)
]
QUESTIONS = [question for clip in CLIPS for question in clip.questions]
ALL_IDS = ""
NO_IDS = "matches no id"
SCOPE_METRICS = ("static_choice", "dynamic_choice")


def make_model_result(correct, failed=NO_IDS, requested=ALL_IDS, **settings):
    """Return a model and its scored predictions. `correct`, `failed` and `requested` are question id substrings."""
    questions = [question for question in QUESTIONS if requested in question.id]
    predictions = {
        question.id: Prediction(id=question.id, failure="503")
        if failed in question.id
        else Prediction(id=question.id, text="A" if correct in question.id else "B")
        for question in questions
    }
    return Contestant(**{"model": "m", "paths": []} | settings), score_predictions(questions, predictions)


def test_static_questions_cluster_by_camera_and_dynamic_questions_by_clip_start():
    benchmark = compute_benchmark(CLIPS, [make_model_result("c0"), make_model_result(" 4 ", model="n")], {})
    camera_dependent, time_dependent = (row.scores for row in benchmark.models)
    assert (benchmark.cameras, benchmark.moments) == (6, 8)
    assert [camera_dependent[metric].clusters for metric in (*SCOPE_METRICS, "choice")] == [6, 8, 14]
    assert [bool(camera_dependent[metric].interval) for metric in SCOPE_METRICS] == [True, False]
    assert [bool(time_dependent[metric].interval) for metric in SCOPE_METRICS] == [False, True]


def test_totals_and_breakdowns_equal_direct_scoring():
    model, predictions = make_model_result("east")
    row = compute_benchmark(CLIPS, [(model, predictions)], {}).models[0]
    totals = {metric: estimate.value for metric, estimate in row.scores.items()}
    assert totals.items() <= predictions.compute_summary().items()
    assert {name: scores["choice"].value for name, scores in row.by_intersection.items()} == {"east": 1, "west": 0}
    by_type = compute_benchmark(CLIPS, [make_model_result("static")], {}).models[0].by_type
    assert {name: estimate.value for name, estimate in by_type.items()} == {"static": 1, "dynamic": 0}


def test_paired_difference_excludes_failed_requests():
    results = [make_model_result(ALL_IDS, failed="west", model="hosted"), make_model_result("east")]
    benchmark = compute_benchmark(CLIPS, results, {})
    (pair,) = benchmark.differences
    assert (pair.questions, pair.difference["choice"].value, pair.second_scores["choice"].value) == (24, 0, 1)
    assert (benchmark.models[0].failed, benchmark.models[0].failures) == (24, {"503": 24})


def test_ablations_pair_models_that_differ_in_one_setting():
    results = [
        make_model_result(NO_IDS),
        make_model_result("east", tuned=True),
        make_model_result("east c0", tuned=True, frames=1),
        make_model_result(ALL_IDS, model="n"),
    ]
    other_split_results = [
        make_model_result(ALL_IDS, requested=" 4 ", tuned=tuned, split="clip-random") for tuned in (False, True)
    ]
    benchmark = compute_benchmark(CLIPS, results, {}, other_split_results)
    pairs = [*benchmark.tuning, *benchmark.frames, *benchmark.splits]
    assert [(pair.first, pair.second, pair.questions, pair.difference["choice"].value) for pair in pairs] == [
        ("m, tuned", "m, zero-shot", 48, 0.5),
        ("m, tuned", "m, tuned, 1 frame", 48, pytest.approx(1 / 3)),
        ("m, tuned, clip-random", "m, tuned", 12, 0.5),
    ]
    assert len(benchmark.models) == 4


@pytest.mark.parametrize(
    ("other_result", "message_pattern"),
    [
        pytest.param(make_model_result(ALL_IDS, tuned=True), "'m, tuned'", id="same split"),
        pytest.param(
            make_model_result(ALL_IDS, requested=NO_IDS, tuned=True, split="clip-random"),
            "qa.split.by",
            id="no common questions",
        ),
    ],
)
def test_incomparable_run_raises_input_error(other_result, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        compute_benchmark(CLIPS, [make_model_result(ALL_IDS, tuned=True)], {}, [other_result])
