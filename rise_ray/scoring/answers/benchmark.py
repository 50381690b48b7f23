"""Benchmark results: metrics with clustered confidence intervals, their breakdowns, and paired differences.

The field names of the models here are the keys of scores.json, where a baseline is called a reference.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from rise_ray.arrays import Bools, Floats, Ints, groups
from rise_ray.formats.predictions import Contestant
from rise_ray.formats.questions import Clip, Question
from rise_ray.inputs import InputError, Strict
from rise_ray.scoring.answers.confidence_intervals import MetricEstimate, estimate_metric
from rise_ray.scoring.answers.evaluation import METRICS, PRIMARY_METRIC_BY_FORMAT, ScoredPredictions

MAIN_METRICS = ("choice", "static_choice", "dynamic_choice", "det_f1", "line_f1", "t_iou", "c_ade", "inter_f1")
"""`choice`, followed by the columns of the paper's table."""

_PATH_FIELDS = {"paths", "shards"}
_MAX_REPORTED_FAILURE_MESSAGES = 3

EstimatesByMetric = dict[str, MetricEstimate]
"""Omits the metrics whose denominator is 0."""


class BenchmarkRow(Strict):
    """The results of one model or baseline."""

    name: str
    contestant: dict[str, Any] | None
    """The evaluated model and its settings. None for a baseline."""
    scores: EstimatesByMetric
    by_type: dict[str, MetricEstimate]
    """The primary metric of each question type."""
    by_intersection: dict[str, EstimatesByMetric]
    scored: int
    """The number of scored questions."""
    failed: int
    """The number of failed requests. Their questions are excluded from every metric."""
    missing: int
    """The number of questions without a prediction. They count as unparsed."""
    too_long: int
    """The number of responses that exceed the parser's length limit. They count as unparsed."""
    failures: dict[str, int]
    """The most frequent error messages of failed requests, with their counts."""


class PairedDifference(Strict):
    """A comparison of the rows named `first` and `second` on the questions that are scored for both."""

    first: str
    second: str
    questions: int
    """The number of common questions."""
    first_scores: EstimatesByMetric
    second_scores: EstimatesByMetric
    difference: EstimatesByMetric
    """`first_scores` minus `second_scores`."""


class BenchmarkResult(Strict):
    intersections: list[str]
    questions: int
    """The number of test questions in a scored format."""
    moments: int
    """The number of clusters of dynamic questions: distinct (intersection, recording, clip start) triples."""
    cameras: int
    """The number of clusters of static questions: distinct (intersection, camera) pairs."""
    types: dict[str, str]
    """The name of the primary metric, by question type."""
    models: list[BenchmarkRow]
    references: list[BenchmarkRow]
    """The baselines."""
    differences: list[PairedDifference]
    """Each pair of models, and each model with each baseline."""
    tuning: list[PairedDifference]
    """Fine-tuned minus zero-shot."""
    frames: list[PairedDifference]
    """More input frames minus fewer."""
    splits: list[PairedDifference]
    """The clip-random split minus the held-out split."""


class _QuestionIndex:
    """Assigns each scored question a row of the ratio tables, a cluster and a stratum."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        entries = [
            (clip, question)
            for clip in clips
            for question in clip.questions
            if question.format in PRIMARY_METRIC_BY_FORMAT
        ]
        self.row_by_id = {question.id: row for row, (_, question) in enumerate(entries)}
        self.stratum_ids = np.array([question.scope == "static" for _, question in entries], int)
        """(questions,): 1 for a static question and 0 for a dynamic one."""
        id_by_key: dict[tuple[object, ...], int] = {}
        cluster_keys = (_get_cluster_key(clip, question) for clip, question in entries)
        self.cluster_ids = np.array([id_by_key.setdefault(key, len(id_by_key)) for key in cluster_keys], int)
        self.rows_by_intersection = groups(np.array([clip.intersection for clip, _ in entries], str))
        self.rows_by_type = groups(np.array([question.type for _, question in entries], str))
        self.primary_metric_by_type = {
            question_type: PRIMARY_METRIC_BY_FORMAT[entries[rows[0]][1].format]
            for question_type, rows in self.rows_by_type.items()
        }

    def build_ratio_table(self, predictions: ScoredPredictions) -> Floats:
        """Return (questions, metrics, 2) numerators and denominators, NaN where `predictions` has no ratio."""
        table = np.full((len(self.row_by_id), len(METRICS), 2), np.nan)
        column_by_metric = {metric: column for column, metric in enumerate(METRICS)}
        for question_id, response in predictions.responses.items():
            for metric, ratio in response.ratios.items():
                table[self.row_by_id[question_id], column_by_metric[metric]] = ratio
        return table

    def estimate_metrics(
        self, tables: Sequence[Floats], metrics: Collection[str], rows: Ints | Bools | slice
    ) -> EstimatesByMetric:
        """Estimate `metrics` over `rows` of one ratio table, or the first minus the second of two `tables`."""
        estimates = {}
        for metric in metrics:
            ratios = np.stack([table[rows, METRICS.index(metric)] for table in tables], 1)
            is_valid = ~np.isnan(ratios[..., 0]).any(1)
            upper_bound = np.inf if metric == "c_ade" else 1.0
            bounds = (-upper_bound if len(tables) > 1 else 0.0, upper_bound)
            cluster_ids = self.cluster_ids[rows][is_valid]
            stratum_ids = self.stratum_ids[rows][is_valid]
            if estimate := estimate_metric(ratios[is_valid], cluster_ids, stratum_ids, bounds):
                estimates[metric] = estimate
        return estimates

    def build_row(
        self, name: str, model: Contestant | None, predictions: ScoredPredictions, table: Floats
    ) -> BenchmarkRow:
        """Summarize `predictions`, whose ratio table is `table`. `model` is None for a baseline."""
        return BenchmarkRow(
            name=name,
            contestant=model.model_dump(exclude=_PATH_FIELDS) if model else None,
            scores=self.estimate_metrics([table], METRICS, slice(None)),
            by_type={
                question_type: estimate
                for question_type, rows in self.rows_by_type.items()
                for estimate in self.estimate_metrics(
                    [table], [self.primary_metric_by_type[question_type]], rows
                ).values()
            },
            by_intersection={
                intersection_id: self.estimate_metrics([table], MAIN_METRICS, rows)
                for intersection_id, rows in self.rows_by_intersection.items()
            },
            scored=len(predictions.responses),
            failed=len(predictions.failures),
            missing=predictions.missing_count,
            too_long=predictions.too_long_count,
            failures=dict(Counter(predictions.failures.values()).most_common(_MAX_REPORTED_FAILURE_MESSAGES)),
        )

    def compute_difference(self, first_name: str, second_name: str, tables: Mapping[str, Floats]) -> PairedDifference:
        """Compare the ratio tables `tables[first_name]` and `tables[second_name]` on their common questions."""
        first_table = tables[first_name]
        second_table = tables[second_name]
        is_common = ~np.isnan((first_table + second_table)[:, METRICS.index("unparsed"), 0])
        return PairedDifference(
            first=first_name,
            second=second_name,
            questions=int(is_common.sum()),
            first_scores=self.estimate_metrics([first_table], MAIN_METRICS, is_common),
            second_scores=self.estimate_metrics([second_table], MAIN_METRICS, is_common),
            difference=self.estimate_metrics([first_table, second_table], MAIN_METRICS, is_common),
        )


def _get_cluster_key(clip: Clip, question: Question) -> tuple[object, ...]:
    """Static questions are correlated within a camera, and dynamic ones across the views of one `clip.start`."""
    if question.scope == "static":
        return clip.intersection, clip.camera
    return clip.intersection, clip.recording, clip.start


def compute_benchmark(
    clips: Sequence[Clip],
    model_results: Sequence[tuple[Contestant, ScoredPredictions]],
    baseline_results: Mapping[str, ScoredPredictions],
    other_split_results: Sequence[tuple[Contestant, ScoredPredictions]] = (),
) -> BenchmarkResult:
    """Compute the rows, paired differences and ablations of the benchmark.

    Args:
        clips: the test split.
        model_results: each model with its scored predictions.
        baseline_results: the scored predictions of each baseline, by name.
        other_split_results: models that were fine-tuned and evaluated with the other split method, scored on the
            questions that both test splits contain.
    """
    index = _QuestionIndex(clips)
    all_results = [*model_results, *other_split_results]
    all_models = [model for model, _ in all_results]
    for name, count in Counter(model.name for model in all_models).items():
        if count > 1:
            raise InputError(f"two sets of predictions are named {name!r}: compare with a run of the other split")
    predictions_by_name = {model.name: predictions for model, predictions in all_results} | dict(baseline_results)
    tables = {name: index.build_ratio_table(predictions) for name, predictions in predictions_by_name.items()}
    models = [model for model, _ in model_results]
    model_names = [model.name for model in models]

    def compute_ablation(
        setting: str, candidates: Sequence[Contestant], ascending: bool = False
    ) -> list[PairedDifference]:
        """Compare the `candidates` that differ only in `setting`. Its greater value is first, unless `ascending`."""
        ignored_fields = {setting, *_PATH_FIELDS}
        return [
            index.compute_difference(first.name, second.name, tables)
            for first, second in permutations(candidates, 2)
            if first.model_dump(exclude=ignored_fields) == second.model_dump(exclude=ignored_fields)
            and (getattr(first, setting) < getattr(second, setting)) == ascending
        ]

    split_differences = compute_ablation("split", [model for model in all_models if model.tuned], ascending=True)
    has_common_questions = any(predictions.responses or predictions.failures for _, predictions in other_split_results)
    if other_split_results and not (split_differences and has_common_questions):
        raise InputError(
            "the two runs share no tuned model with common test questions: create both from the same manifests and "
            "settings, one of them with --set qa.split.by=clip"
        )
    name_pairs = (*combinations(model_names, 2), *product(model_names, baseline_results))
    return BenchmarkResult(
        intersections=list(index.rows_by_intersection),
        questions=len(index.row_by_id),
        moments=len(set(index.cluster_ids[index.stratum_ids == 0])),
        cameras=len(set(index.cluster_ids[index.stratum_ids == 1])),
        types=index.primary_metric_by_type,
        models=[
            index.build_row(model.name, model, predictions, tables[model.name]) for model, predictions in model_results
        ],
        references=[
            index.build_row(name, None, predictions, tables[name]) for name, predictions in baseline_results.items()
        ],
        differences=[index.compute_difference(*pair, tables) for pair in name_pairs],
        tuning=compute_ablation("tuned", models),
        frames=compute_ablation("frames", models),
        splits=split_differences,
    )
