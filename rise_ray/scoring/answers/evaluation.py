"""Scores any model's responses to questions. This module imports none of Ray, torch and NumPy."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter

from rise_ray.formats.codecs import Codec, Reading
from rise_ray.formats.lines import read_lines
from rise_ray.formats.predictions import Prediction, read_predictions
from rise_ray.formats.questions import ChoiceQuestion, Question
from rise_ray.formats.replies import MAX_REPLY, is_too_long
from rise_ray.inputs import InputError
from rise_ray.scoring.answers.box_matching import MetricRatios
from rise_ray.scoring.answers.boxes import score_boxes
from rise_ray.scoring.answers.choice import score_choice
from rise_ray.scoring.answers.future_boxes import score_future_boxes
from rise_ray.scoring.answers.interactions import score_interactions
from rise_ray.scoring.answers.lines import score_lines
from rise_ray.scoring.table_format import format_table

METRICS = (
    *("choice", "static_choice", "dynamic_choice"),
    *("det_f1", "det_precision", "det_recall"),
    *("line_f1", "line_precision", "line_recall"),
    *("t_iou", "c_ade"),
    *("inter_f1", "inter_precision", "inter_recall"),
    "unparsed",
)
PRIMARY_METRIC_BY_FORMAT = {
    "choice": "choice",
    "boxes": "det_f1",
    "lines": "line_f1",
    "future_boxes": "t_iou",
    "interactions": "inter_f1",
}
"""Its keys are the answer formats that are scored."""

ScoreSummary = dict[str, float | None]
"""The value of each of `METRICS`, or None if its denominator is 0, followed by the question counts."""

_SCORER_BY_FORMAT: dict[str, Callable[[Any, Any], MetricRatios]] = {
    "choice": score_choice,
    "boxes": score_boxes,
    "lines": score_lines,
    "future_boxes": score_future_boxes,
    "interactions": score_interactions,
}
_DEFAULT_CODEC = Codec()
_MIN_MISSPELLING_SIMILARITY = 0.8


@dataclass(frozen=True)
class ScoredResponse:
    """One response to one question, with its contribution to each metric."""

    text: str | None
    """The raw response. None if there is none, as for a baseline."""
    parsed_answer: Reading | None
    """None if the response is missing or cannot be parsed."""
    ratios: MetricRatios


def score_answer(question: Question, parsed_answer: Reading | None, text: str | None = None) -> ScoredResponse:
    """Score `parsed_answer` with the metrics of `question.format`. `text` is the response that it was parsed from."""
    ratios = _SCORER_BY_FORMAT[question.format](question, parsed_answer)
    return ScoredResponse(text, parsed_answer, ratios | {"unparsed": (parsed_answer is None, 1)})


@dataclass(frozen=True)
class ScoredPredictions:
    """The result of scoring one set of predictions against one set of questions."""

    responses: dict[str, ScoredResponse]
    """By question id. Excludes open-ended questions and failed requests."""
    failures: dict[str, str]
    """The error message of each failed request, by question id."""
    missing_count: int = 0
    """Scored questions that have no prediction."""
    unknown_count: int = 0
    """Predictions that have no question."""

    @property
    def too_long_count(self) -> int:
        """Responses that exceed `MAX_REPLY` characters."""
        return sum(is_too_long(response.text or "") for response in self.responses.values())

    def compute_summary(self) -> ScoreSummary:
        return _aggregate_metrics(self.responses.values()) | {
            "scored": len(self.responses),
            "failed": len(self.failures),
            "too_long": self.too_long_count,
            "missing": self.missing_count,
            "unknown": self.unknown_count,
        }


def _aggregate_metrics(responses: Iterable[ScoredResponse]) -> ScoreSummary:
    numerators = defaultdict[str, float](float)
    denominators = defaultdict[str, float](float)
    for response in responses:
        for metric, (numerator, denominator) in response.ratios.items():
            numerators[metric] += numerator
            denominators[metric] += denominator
    return {metric: numerators[metric] / denominators[metric] if denominators[metric] else None for metric in METRICS}


def score_predictions(questions: Collection[Question], predictions: Mapping[str, Prediction]) -> ScoredPredictions:
    """Parse and score `predictions`, keyed by question id. A question without a prediction counts as unparsed."""
    responses = {}
    failures = {}
    for question in questions:
        if question.format not in _SCORER_BY_FORMAT:
            continue
        prediction = predictions.get(question.id)
        if prediction and prediction.failure is not None:
            failures[question.id] = prediction.failure
        elif prediction and prediction.text is not None:
            parsed_answer = (prediction.codec or _DEFAULT_CODEC).parse(question, prediction.text)
            responses[question.id] = score_answer(question, parsed_answer, prediction.text)
        else:
            responses[question.id] = score_answer(question, None)
    missing_ids = responses.keys() - predictions.keys()
    unknown_ids = predictions.keys() - {question.id for question in questions}
    return ScoredPredictions(responses, failures, len(missing_ids), len(unknown_ids))


def score_files(questions_path: str, predictions_path: str) -> ScoreSummary:
    """Score the JSON Lines file at `predictions_path` against the one at `questions_path`."""
    try:
        questions = read_questions(questions_path)
    except InputError:
        if _is_questions_file(predictions_path):
            raise InputError(
                f"{predictions_path}: contains questions, and {questions_path} does not: "
                "swap --questions and --predictions"
            ) from None
        raise
    return score_predictions(questions, load_predictions([predictions_path])).compute_summary()


def _is_questions_file(path: str) -> bool:
    try:
        return bool(read_questions(path))
    except InputError:
        return False


def load_predictions(paths: Sequence[str]) -> dict[str, Prediction]:
    """Merge the prediction files at `paths` by question id.

    A response replaces a failure, so that retries can be appended. Two responses with one id raise `InputError`.
    """
    predictions: dict[str, Prediction] = {}
    for path in paths:
        for prediction in read_predictions(path):
            previous = predictions.get(prediction.id)
            if previous is None or previous.failure is not None:
                predictions[prediction.id] = prediction
            elif prediction.failure is None:
                raise InputError(f"{path}: id {prediction.id!r} has two responses: remove one")
    return predictions


@cache
def _is_extra_key(key: str) -> bool:
    """Return whether `key` is neither a question field nor a probable misspelling of one."""
    return not difflib.get_close_matches(key.lower(), ChoiceQuestion.model_fields, cutoff=_MIN_MISSPELLING_SIMILARITY)


def _drop_extra_keys(record: Any) -> Any:
    """Remove the keys that other tools add to `record`. Misspelt field names remain, to fail validation."""
    if not isinstance(record, dict):
        return record
    return {key: value for key, value in record.items() if not _is_extra_key(key)}


def read_questions(path: str) -> list[Question]:
    """Read the JSON Lines file at `path`. Raises `InputError` if it is invalid or empty, or has duplicate ids."""
    questions: list[Question] = list(
        read_lines(path, TypeAdapter(Annotated[Question, BeforeValidator(_drop_extra_keys)]))
    )
    if not questions:
        raise InputError(f"{path}: contains no questions: write one JSON object per line")
    question_id, count = Counter(question.id for question in questions).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: {count} questions have the id {question_id!r}: make the ids unique")
    return questions


def format_metric(metric: str, value: float | None, sign: str = "") -> str:
    """Format `value` at the precision of `metric`, or "-" for None. `sign` is a format specification's sign option."""
    decimals = 1 if metric == "c_ade" else 3
    return "-" if value is None else f"{value:{sign}z.{decimals}f}"


def format_summary(summary: ScoreSummary) -> str:
    rows = [[key, format_metric(key, value) if key in METRICS else str(value)] for key, value in summary.items()]
    return format_table(["metric", "value"], rows)


def get_warnings(summary: ScoreSummary) -> list[str]:
    """Return one warning for each non-zero count of `failed`, `missing`, `too_long` and `unknown` in `summary`."""
    messages = {
        "failed": "calls failed: their questions are left out of every score, so ask them again before comparing",
        "missing": "questions have no prediction: they count as unparsed",
        "too_long": f"replies are over {MAX_REPLY:,} characters, and are not read: they count as unparsed",
        "unknown": "predictions have an id that no question has: they are ignored; do the files belong together?",
    }
    return [f"{summary[key]} {message}" for key, message in messages.items() if summary.get(key)]
