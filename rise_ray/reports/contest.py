"""Scores a run's predictions beside the references, and sets the result as the paper's tables."""

from collections import defaultdict
from collections.abc import Sequence

from rise_ray.formats.codecs import ReadBox
from rise_ray.formats.predictions import Contestant
from rise_ray.formats.questions import Clip
from rise_ray.formats.shards import read_clips
from rise_ray.formats.tracks import Observations
from rise_ray.recordings.manifest import Manifest
from rise_ray.reports.dataset import Dataset
from rise_ray.scoring.answers.baselines import (
    BOX_PRIOR_LABEL,
    CONSTANT_VELOCITY_LABEL,
    TEXT_ONLY_LABEL,
    score_baselines,
)
from rise_ray.scoring.answers.benchmark import (
    MAIN_METRICS,
    BenchmarkResult,
    EstimatesByMetric,
    PairedDifference,
    compute_benchmark,
)
from rise_ray.scoring.answers.constant_velocity import predict_constant_velocity
from rise_ray.scoring.answers.evaluation import (
    ScoredPredictions,
    format_metric,
    get_warnings,
    load_predictions,
    score_predictions,
)
from rise_ray.scoring.table_format import format_table
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

TITLES = {
    "choice": "MCQ",
    "static_choice": "S-MCQ",
    "dynamic_choice": "D-MCQ",
    "det_f1": "Det-F1",
    "line_f1": "Line-F1",
    "t_iou": "T-IoU",
    "c_ade": "C-ADE",
    "inter_f1": "Inter-F1",
    "unparsed": "Unparsed",
}
"""The paper's names."""
ABLATIONS = {
    "tuning": "Tuned against zero-shot",
    "frames": "Five frames against one",
    "splits": "Clip-random against held-out, on their common questions",
}


def hold_contest(
    run: RunDirectory,
    manifest: Manifest | None,
    dataset: Dataset,
    contestants: Sequence[Contestant],
    others: Sequence[Contestant],
) -> tuple[BenchmarkResult, dict[str, ScoredPredictions]]:
    """The benchmark, and each contestant's results by name."""
    clips, questions = dataset.clips["test"], dataset.questions("test")
    models = [(each, score_predictions(questions, load_predictions(each.paths))) for each in contestants]
    rivals = [(other, _score_common(other, dataset)) for other in others]
    references = score_baselines(dataset.questions("train"), questions, _extrapolate(run, manifest, clips))
    benchmark = compute_benchmark(clips, models, references, rivals)
    return benchmark, {contestant.name: results for contestant, results in models}


def _score_common(other: Contestant, dataset: Dataset) -> ScoredPredictions:
    """An id alone does not make a question common: with other settings it may have other options or another answer."""
    clips = read_clips(other.shards, "test") if other.shards else dataset.clips["test"]
    theirs, predictions = {q.id: q for clip in clips for q in clip.questions}, load_predictions(other.paths)
    common = [q for q in dataset.questions("test") if q.id in predictions and theirs.get(q.id) == q]
    return score_predictions(common, predictions)


def _extrapolate(run: RunDirectory, manifest: Manifest | None, clips: Sequence[Clip]) -> dict[str, list[ReadBox]]:
    """Empty unless the run has the observations of every test recording, as shards copied from elsewhere do not."""
    known = {(site.id, part.id): (site, part) for site, part in manifest.recordings()} if manifest else {}
    by_recording = defaultdict(list)
    for clip in clips:
        by_recording[clip.intersection, clip.recording].append(clip)
    if not all(name in known and files.exists(run.observations(*name)) for name in by_recording):
        return {}
    answers: dict[str, list[ReadBox]] = {}
    for name, own in by_recording.items():
        (site, recording), observations = known[name], Observations.read(run.observations(*name))
        for clip in own:
            answers |= predict_constant_velocity(clip, observations, recording.fps, site.camera(clip.camera).image_size)
    return answers


def cautions(benchmark: BenchmarkResult) -> list[str]:
    """What the reader of these scores must be told."""
    found = [
        f"{row.name}: {warning}"
        for row in benchmark.models
        for warning in get_warnings({"failed": row.failed, "missing": row.missing, "too_long": row.too_long})
    ]
    found += [f"{row.name}: {n} calls: {cause}" for row in benchmark.models for cause, n in row.failures.items()]
    references = {row.name for row in benchmark.references}
    if benchmark.models and "t_iou" in benchmark.types.values() and CONSTANT_VELOCITY_LABEL not in references:
        found.append("there is no constant-velocity predictor: it needs the test recordings' observations/")
    return found


def describe(benchmark: BenchmarkResult) -> str:
    """The paper's tables, for a terminal."""
    rows = [[row.name, *_cells(row.scores, list(TITLES))] for row in benchmark.models]
    rows += [[row.name, *_cells(row.scores, MAIN_METRICS), "-"] for row in benchmark.references]
    tables = [format_table([f"{benchmark.questions} test questions", *TITLES.values()], rows)]
    if choices := [row for pair in benchmark.differences if (row := _lead(pair, benchmark))]:
        tables.append(format_table(["Paired differences", "MCQ", "95% interval"], choices))
    for kind in ("frames", "splits"):
        if pairs := getattr(benchmark, kind):
            header = [ABLATIONS[kind], *(TITLES[metric] for metric in MAIN_METRICS)]
            tables.append(format_table(header, [row for pair in pairs for row in _pair_rows(pair)]))
    return "\n\n".join(tables)


def _lead(pair: PairedDifference, benchmark: BenchmarkResult) -> list[str] | None:
    """Of a tuned model over its zero-shot self and over the guessers: the page has all other pairs."""
    tuned = {one.first: one.second for one in benchmark.tuning}
    first, second, lead = pair.first, pair.second, pair.difference.get("choice")
    if lead and tuned.get(second) == first:
        first, second, lead = second, first, lead.flip_sign()
    if lead is None or first not in tuned or second not in (tuned[first], TEXT_ONLY_LABEL, BOX_PRIOR_LABEL):
        return None
    interval = " to ".join(format_metric("choice", end, "+") for end in lead.interval) if lead.interval else "-"
    return [
        f"{first} less {'zero-shot' if second == tuned[first] else second}",
        format_metric("choice", lead.value, "+"),
        interval,
    ]


def _pair_rows(pair: PairedDifference) -> list[list[str]]:
    return [
        [pair.first, *_cells(pair.first_scores, MAIN_METRICS)],
        [pair.second, *_cells(pair.second_scores, MAIN_METRICS)],
        [
            f"difference on {pair.questions} question{'s' * (pair.questions != 1)}",
            *_cells(pair.difference, MAIN_METRICS, "+"),
        ],
    ]


def _cells(scores: EstimatesByMetric, metrics: Sequence[str], sign: str = "") -> list[str]:
    return [format_metric(metric, scores[metric].value if metric in scores else None, sign) for metric in metrics]
