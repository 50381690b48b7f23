"""Scores the baselines that models are compared with. Each baseline answers only the formats that it supports."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from rise_ray.formats.codecs import ReadBox, Reading
from rise_ray.formats.questions import ChoiceQuestion, Question
from rise_ray.scoring.answers.blind_baselines import BoxPriorBaseline, TextOnlyBaseline
from rise_ray.scoring.answers.evaluation import (
    PRIMARY_METRIC_BY_FORMAT,
    ScoredPredictions,
    ScoredResponse,
    score_answer,
)

# Row labels, which scores.json stores.
UNIFORM_LABEL = "Uniform guess"
TEXT_ONLY_LABEL = "Blind guesser"
BOX_PRIOR_LABEL = "Guesser with refs"
EMPTY_LABEL = "Always empty"
CONSTANT_VELOCITY_LABEL = "Constant velocity"

_VARIABLE_LENGTH_FORMATS = ("boxes", "lines", "interactions")


def score_baselines(
    train_questions: Sequence[Question],
    test_questions: Sequence[Question],
    constant_velocity_answers: Mapping[str, list[ReadBox]],
) -> dict[str, ScoredPredictions]:
    """Fit the baselines on `train_questions` and score them on `test_questions`.

    `constant_velocity_answers` is keyed by question id. The result is keyed by row label, and omits baselines that
    answer no question.
    """
    questions = [question for question in test_questions if question.format in PRIMARY_METRIC_BY_FORMAT]
    text_only = TextOnlyBaseline(train_questions)
    box_prior = BoxPriorBaseline(train_questions)
    answers_by_label: dict[str, Mapping[str, Reading]] = {
        TEXT_ONLY_LABEL: {question.id: text_only.predict_answer(question) for question in questions},
        BOX_PRIOR_LABEL: {question.id: box_prior.predict_answer(question) for question in questions},
        EMPTY_LABEL: {question.id: [] for question in questions if question.format in _VARIABLE_LENGTH_FORMATS},
        CONSTANT_VELOCITY_LABEL: constant_velocity_answers,
    }
    responses_by_label = {
        UNIFORM_LABEL: {
            question.id: _score_uniform_choice(question) for question in questions if question.format == "choice"
        }
    }
    for label, answers in answers_by_label.items():
        responses_by_label[label] = {
            question.id: score_answer(question, answers[question.id])
            for question in questions
            if question.id in answers
        }
    return {label: ScoredPredictions(responses, {}) for label, responses in responses_by_label.items() if responses}


def _score_uniform_choice(question: ChoiceQuestion) -> ScoredResponse:
    """Return the expected score of a uniformly random option of `question`, including partial credit."""
    option_ratios = [score_answer(question, letter).ratios for letter in question.options]
    return ScoredResponse(
        None, None, {metric: (fmean(ratios[metric][0] for ratios in option_ratios), 1) for metric in option_ratios[0]}
    )
