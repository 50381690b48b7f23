"""Baselines that use no images. Their scores measure how much the questions leak about their answers."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from math import ceil, dist, log2
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from rise_ray.arrays import Floats
from rise_ray.formats.codecs import ReadBox, Reading
from rise_ray.formats.questions import FUTURE_KEY_FRAMES, GRID, Box, ChoiceQuestion, FutureBoxesQuestion, Question
from rise_ray.scoring.answers.evaluation import PRIMARY_METRIC_BY_FORMAT, score_answer

_L2_PENALTY = 1.0  # Equivalent to a standard normal prior, so a feature that occurs once gets a small weight.
_POSITION_CELLS_PER_AXIS = 4
_MAX_CANDIDATE_ANSWERS = 16
_MAX_QUESTIONS_PER_CANDIDATE = 64
_NEIGHBOUR_COUNT = 9


class TextOnlyBaseline:
    """Predicts from the text and options of `train_questions`, with a separate model for each question type.

    A choice question is answered by a conditional logit model. Any other question gets a constant answer: the
    training answer that scores highest on the training questions of its type.
    """

    def __init__(self, train_questions: Iterable[Question]) -> None:
        self._questions_by_type_and_format: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for question in train_questions:
            self._questions_by_type_and_format[question.type, question.format].append(question)
        self._weights_by_type: dict[str, dict[Hashable, float]] = {}
        self._constant_answers: dict[tuple[str, str], Reading] = {}
        for (question_type, answer_format), questions in self._questions_by_type_and_format.items():
            if answer_format == "choice":
                self._weights_by_type[question_type] = self._fit_conditional_logit(questions)
            elif answer_format in PRIMARY_METRIC_BY_FORMAT:
                self._constant_answers[question_type, answer_format] = _select_constant_answer(questions)

    def predict_answer(self, question: Question) -> Reading:
        if question.format == "choice":
            weights = self._weights_by_type.get(question.type, {})
            logits = {
                letter: sum(weights.get(feature, 0) for feature in self._extract_features(question, letter))
                for letter in question.options
            }
            return max(logits, key=logits.__getitem__)
        default_answer: list[ReadBox] = (
            [(0, 0, GRID, GRID)] * len(FUTURE_KEY_FRAMES) if question.format == "future_boxes" else []
        )
        return self._constant_answers.get((question.type, question.format), default_answer)

    def _extract_features(self, question: ChoiceQuestion, letter: str) -> list[Hashable]:
        """Return the keys of the binary features that are set for the option `letter` of `question`."""
        option = question.options[letter]
        option_set = frozenset(question.options.values())
        return [option, (letter, len(option_set)), (option, "text", question.text), (option, option_set)]

    def _fit_conditional_logit(self, questions: Sequence[ChoiceQuestion]) -> dict[Hashable, float]:
        """Return the weight of each feature. The design matrix has one row per option of each of `questions`."""
        column_by_feature: dict[Hashable, int] = {}
        options = [(question, letter) for question in questions for letter in question.options]
        columns = [
            [
                column_by_feature.setdefault(feature, len(column_by_feature))
                for feature in self._extract_features(*option)
            ]
            for option in options
        ]
        row_offsets = np.cumsum([0, *map(len, columns)])
        design_matrix = csr_array((np.ones(row_offsets[-1]), np.concatenate(columns), row_offsets))
        is_correct = np.array([letter == question.answer for question, letter in options])
        question_indices = np.repeat(np.arange(len(questions)), [len(question.options) for question in questions])
        first_rows = np.flatnonzero(np.diff(question_indices, prepend=-1))

        def compute_loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
            logits = design_matrix @ weights
            log_probabilities = logits - np.logaddexp.reduceat(logits, first_rows)[question_indices]
            loss = _L2_PENALTY * weights @ weights / 2 - log_probabilities[is_correct].sum()
            return loss, _L2_PENALTY * weights + design_matrix.T @ (np.exp(log_probabilities) - is_correct)

        solution = minimize(compute_loss_and_gradient, np.zeros(len(column_by_feature)), jac=True, method="L-BFGS-B")
        return dict(zip(column_by_feature, solution.x, strict=True))


class BoxPriorBaseline(TextOnlyBaseline):
    """Also uses the position, size and aspect ratio of the reference boxes, `question.refs`.

    Future boxes are the reference box plus the median displacement of its nearest neighbours in `train_questions`.
    """

    def __init__(self, train_questions: Iterable[Question]) -> None:
        super().__init__(train_questions)
        self._displacements_by_type: dict[str, tuple[KDTree, Floats]] = {}
        """A tree of the training reference boxes, and their (boxes, key frames, 4) displacements in grid units."""
        for (question_type, answer_format), questions in self._questions_by_type_and_format.items():
            if answer_format == "future_boxes" and (examples := [question for question in questions if question.refs]):
                reference_boxes = np.array([question.refs[0] for question in examples])
                displacements = np.array([question.answer for question in examples]) - reference_boxes[:, None]
                self._displacements_by_type[question_type] = KDTree(reference_boxes), displacements

    def predict_answer(self, question: Question) -> Reading:
        if question.format == "future_boxes" and question.refs:
            return self._predict_future_boxes(question)
        return super().predict_answer(question)

    def _predict_future_boxes(self, question: FutureBoxesQuestion) -> list[ReadBox]:
        boxes = np.array([question.refs[0]] * len(FUTURE_KEY_FRAMES), float)
        if question.type in self._displacements_by_type:
            tree, displacements = self._displacements_by_type[question.type]
            _, neighbour_indices = tree.query(boxes[0], range(1, min(_NEIGHBOUR_COUNT, tree.n) + 1))
            boxes += np.median(displacements[neighbour_indices], 0)
        return [tuple(box) for box in boxes.clip(0, GRID).tolist()]

    def _extract_features(self, question: ChoiceQuestion, letter: str) -> list[Hashable]:
        option = question.options[letter]
        box_features = [(option, *feature) for feature in _extract_box_features(question.refs)]
        return super()._extract_features(question, letter) + box_features


def _extract_box_features(boxes: Sequence[Box]) -> list[tuple[Hashable, ...]]:
    """Quantize `boxes`: positions to grid cells, sizes and distances to octaves, and aspect ratios to half octaves."""
    centres = [((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in boxes]
    log_sizes = [(log2(max(x2 - x1, 1)), log2(max(y2 - y1, 1))) for x1, y1, x2, y2 in boxes]
    features: list[tuple[Hashable, ...]] = []
    for index, ((x, y), (log_width, log_height)) in enumerate(zip(centres, log_sizes, strict=True)):
        features += [
            ("cell", index, x * _POSITION_CELLS_PER_AXIS // GRID, y * _POSITION_CELLS_PER_AXIS // GRID),
            ("size", index, (log_width + log_height) // 2),
            ("aspect_ratio", index, round(2 * (log_width - log_height))),
        ]
    if len(boxes) > 1:
        features += [
            ("distance", log2(1 + dist(*centres[:2])) // 1),
            ("first_is_lower", centres[0][1] > centres[1][1]),
            ("first_is_larger", sum(log_sizes[0]) > sum(log_sizes[1])),
        ]
    return features


def _select_constant_answer(questions: Sequence[Any]) -> Reading:
    """Return the answer, among those of `questions`, that has the highest primary metric on a subsample of them."""

    def compute_primary_metric(answer: Reading) -> float:
        ratios = [
            score_answer(question, answer).ratios[PRIMARY_METRIC_BY_FORMAT[question.format]]
            for question in _subsample_evenly(questions, _MAX_QUESTIONS_PER_CANDIDATE)
        ]
        return sum(numerator for numerator, _ in ratios) / (sum(denominator for _, denominator in ratios) or 1)

    candidates: list[Reading] = [question.answer for question in _subsample_evenly(questions, _MAX_CANDIDATE_ANSWERS)]
    return max(candidates, key=compute_primary_metric)


def _subsample_evenly[Item](items: Sequence[Item], max_count: int) -> Sequence[Item]:
    return items[:: ceil(len(items) / max_count)]
