"""reports/index.html and reports/scores.json, from whatever a run folder holds."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from rise_ray.formats.predictions import Contestant
from rise_ray.formats.shards import INDEX_NAME
from rise_ray.inputs import Strict
from rise_ray.recordings.manifest import Manifest
from rise_ray.reports import contest, summary
from rise_ray.reports.dataset import Dataset, DatasetCounts
from rise_ray.reports.examples import type_examples, worst_cases
from rise_ray.reports.settings import Omission, ReportSettings
from rise_ray.scoring.answers import baselines
from rise_ray.scoring.answers.benchmark import MAIN_METRICS, BenchmarkResult
from rise_ray.scoring.answers.evaluation import ScoredPredictions, format_metric
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

_MOST_PICTURED = 12  # recordings whose pictures the page holds, at half a megabyte each. It links to the others'.


class ReportScores(Strict):
    """What scores.json holds."""

    format_version: Literal[1] = 1
    notice: str
    findings: list[str]
    """What the reader should act on."""
    benchmark: BenchmarkResult | None
    """None without test questions."""
    dataset: DatasetCounts | None
    recordings: list[summary.RecordingSummary]


@dataclass(frozen=True)
class Report:
    path: str
    """The page's."""
    outputs: list[str]
    text: str
    """For a terminal: the notice, the paper's tables and the findings."""
    scores: ReportScores


def write_report(
    run: RunDirectory,
    manifest: Manifest | None,
    settings: ReportSettings,
    contestants: Sequence[Contestant] = (),
    *,
    others: Sequence[Contestant] = (),
    failures: Mapping[str, str] | None = None,
    omission: Omission | None = None,
) -> Report:
    """`others` are the contestants of a run with the other split, and `failures` the causes of failed units by name.

    Without a manifest the page has no recordings and no constant-velocity predictor.
    """
    names = [(site.id, recording.id) for site, recording in manifest.recordings()] if manifest else []
    paths = [files.join(run.reports, summary.folder_of(*name), summary.SUMMARY) for name in names]
    recordings = [summary.RecordingSummary.read(path) for path in paths if files.exists(path)]
    has_dataset = bool(contestants) or files.exists(files.join(run.shards, INDEX_NAME))
    dataset = Dataset.read(run.shards) if has_dataset and not (omission and omission.omits_dataset) else None
    benchmark, results = None, dict[str, ScoredPredictions]()
    if dataset and dataset.clips["test"]:
        benchmark, results = contest.hold_contest(run, manifest, dataset, contestants, others)

    findings = [omission.reason] if omission else []
    findings += [f"{unit} failed: {cause}" for unit, cause in (failures or {}).items()]
    findings += contest.cautions(benchmark) if benchmark else []
    findings += [f"{r.intersection} / {r.recording}: {finding}" for r in recordings for finding in r.findings()]
    counts = DatasetCounts.of(dataset) if dataset else None
    scores = ReportScores(
        notice=settings.notice, findings=findings, benchmark=benchmark, dataset=counts, recordings=recordings
    )
    pictured = sorted(recordings, key=lambda recording: not recording.findings())[:_MOST_PICTURED]
    page = _TEMPLATES.get_template("page.html").render(
        dict(scores),
        name=run.root.rpartition("/")[2],
        examples=type_examples(dataset) if dataset and not omission else [],
        worst={name: worst_cases(dataset, own) for name, own in results.items()} if dataset and not omission else {},
        pictures={
            recording.folder: _stills(run, recording)
            for recording in pictured
            if not (omission and omission.omits_overlays)
        },
    )
    outputs = {"scores.json": scores.model_dump_json(indent=1), "index.html": page}
    for name, content in outputs.items():
        files.write_bytes(files.join(run.reports, name), content.encode())
    tables = contest.describe(benchmark) if benchmark and benchmark.models else ""
    text = "\n\n".join(filter(None, (settings.notice, tables, "\n".join(findings))))
    return Report(files.join(run.reports, "index.html"), [files.join(run.reports, n) for n in outputs], text, scores)


def _stills(run: RunDirectory, recording: summary.RecordingSummary) -> dict[str, bytes]:
    names = [name for name in recording.pictures if name != summary.VIDEO]
    return {name: files.read_bytes(files.join(run.reports, recording.folder, name)) for name in names}


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


_TEMPLATES = Environment(
    loader=PackageLoader("rise_ray.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(data_url=_data_url, url=quote, count="{:,}".format, percent="{:.0%}".format)
_TEMPLATES.globals.update(
    format_metric=format_metric,
    TITLES=contest.TITLES,
    ABLATIONS=contest.ABLATIONS,
    MAIN_METRICS=MAIN_METRICS,
    FILES=summary,
    REFERENCES=baselines,
)
