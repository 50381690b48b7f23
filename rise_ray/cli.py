"""The `rise` command. Each subcommand imports what it needs, so that `--help` loads nothing else."""

import json
import shlex
import sys
from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from collections.abc import Callable

    from rise_ray.config import Settings
    from rise_ray.pipeline.tally import Summary

app = typer.Typer(
    help="Roadside video to metric 3D tracks, a question dataset, tuned vision-language models and a benchmark.\n\n"
    "Every path may be local or s3://. Exit status: 0 done, 2 bad input or usage, 1 anything else.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

Manifests = Annotated[list[str], Argument(metavar="MANIFEST...", help="YAML files that describe the recordings.")]
Folder = Annotated[str, Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[str, Option(metavar="DIR", help="The run folder. Work that it already holds is kept.")]
Preset = Annotated[
    str | None,
    Option(metavar="paper|cpu", help="paper: SAM3 and Qwen2.5-VL-7B on GPUs. cpu: DETR, SAM 2.1 and SmolVLM-256M."),
]
Config = Annotated[str | None, Option(metavar="FILE", help="A YAML file of settings, laid over the preset.")]
Sets = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting, as in train.epochs=1.")]
Address = Annotated[
    str | None, Option(metavar="HOST:PORT", help="A Ray cluster, or auto. By default RAY_ADDRESS, or a private one.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="NUMBER", help="On 127.0.0.1. 0 is any that is free.")]


def _settings(default: Callable[[], Settings], preset: str | None, config: str | None, sets: Sets) -> Settings:
    from rise_ray.config import load_settings

    return load_settings(preset or default(), config, sets or ())


def _finish(summary: Summary) -> None:
    print(summary)
    raise typer.Exit(1 if summary.failures else 0)


def _tell(kind: str, messages: list[str]) -> None:
    for message in messages:
        print(f"{kind}: {message}", file=sys.stderr)


@app.command()
def demo(out: Out = "runs/demo", config: Config = None, sets: Sets = None, address: Address = None) -> None:
    """Run every stage on three simulated junctions."""
    from rise_ray import api

    _finish(api.demo(out, _settings(api.demo_settings, None, config, sets), address=address))


@app.command()
def init(
    folder: Annotated[
        str, Argument(metavar="FOLDER", help="Holds videos and any calibration files, or a folder of them a junction.")
    ],
) -> None:
    """Write a first manifest for a folder of videos."""
    from rise_ray.recordings.starter import write_starter

    starter = write_starter(folder)
    print(f"Wrote {starter.path}", *starter.found, *(f"To do: {task}" for task in starter.to_do), sep="\n")
    print(f"Next: rise check {shlex.quote(starter.path)} --pictures check")


@app.command()
def check(
    manifests: Manifests,
    pictures: Annotated[
        str | None, Option(metavar="DIR", help="Draw the ground grid over each view, and a coverage map.")
    ] = None,
    preset: Preset = None,
    config: Config = None,
    sets: Sets = None,
) -> None:
    """Validate inputs in seconds, without Ray."""
    from tempfile import TemporaryDirectory

    from rise_ray.config import Settings
    from rise_ray.editing.drawings import Drawings
    from rise_ray.pipeline.check import check_recordings
    from rise_ray.qa.checks import check_inputs
    from rise_ray.recordings.manifest import read_manifests
    from rise_ray.storage.files import resolve
    from rise_ray.storage.run_directory import RunDirectory
    from rise_ray.tracking.features.voxel_bounds import check_voxel_count

    manifest, settings = read_manifests(manifests), _settings(Settings, preset, config, sets)
    check_voxel_count(manifest, settings.tracking.voxel)
    with TemporaryDirectory() as scratch:
        drawings = Drawings.apply(RunDirectory(scratch), list(map(resolve, manifests)), manifest)
        manifest = drawings.manifest
        if pictures is not None:  # first, since they show why a calibration is refused
            from rise_ray.reports.check import write_check_pictures

            print(*write_check_pictures(manifest, pictures, blur=settings.qa.blur), sep="\n")
        _tell("Warning", check_recordings(manifest) + drawings.problems)
        _tell("Note", check_inputs(manifest, settings.qa))
    for site in manifest.intersections:
        views = [view for recording in site.recordings for view in recording.views.values()]
        calibrated, unmasked = sum(camera.calibrated for camera in site.cameras), sum(not view.masks for view in views)
        print(
            f"{site.id}: ok: cameras: {len(site.cameras)} ({calibrated} calibrated), "
            f"recordings: {len(site.recordings)}, views to segment: {unmasked} of {len(views)}"
        )


@app.command()
def run(
    manifests: Manifests,
    out: Out,
    preset: Preset = None,
    config: Config = None,
    sets: Sets = None,
    address: Address = None,
    pilot: Annotated[
        bool, Option("--pilot", help="Try seconds of each intersection in DIR/pilot, and project the whole job.")
    ] = False,
) -> None:
    """Run every stage, doing only what is missing or stale."""
    from rise_ray import api

    settings = _settings(lambda: api.default_settings(address), preset, config, sets)
    _finish((api.pilot if pilot else api.run)(manifests, out, settings, address=address))


def _add_early_stage(name: str, description: str) -> None:
    @app.command(name, help=description)
    def stage(
        manifests: Manifests,
        out: Out,
        preset: Preset = None,
        config: Config = None,
        sets: Sets = None,
        address: Address = None,
    ) -> None:
        from rise_ray import api

        settings = _settings(lambda: api.default_settings(address), preset, config, sets)
        _finish(getattr(api, name)(manifests, out, settings, address=address))


def _add_late_stage(name: str, description: str) -> None:
    @app.command(name, help=f"{description}\n\nWithout --preset, settings start from those of the folder's last run.")
    def stage(
        folder: Folder, preset: Preset = None, config: Config = None, sets: Sets = None, address: Address = None
    ) -> None:
        from rise_ray import api

        settings = _settings(lambda: api.recorded_settings(folder, address), preset, config, sets)
        _finish(getattr(api, name)(folder, settings, address=address))


_add_early_stage("segment", "Run as far as the masks.")
_add_early_stage("track", "Run as far as the 3D tracks.")
_add_early_stage("qa", "Run as far as the question dataset.")
_add_late_stage("train", "Tune LoRA adapters on DIR/shards.")
_add_late_stage("predict", "Answer the test questions, zero-shot and tuned.")
_add_late_stage("benchmark", "The paper's tables: tune, predict and score, with one frame and a clip-random split too.")


@app.command()
def score(
    folder: Annotated[str | None, Argument(metavar="[DIR]", help="A run folder.")] = None,
    questions: Annotated[str | None, Option(metavar="Q.jsonl", help="With --predictions, in place of DIR.")] = None,
    predictions: Annotated[str | None, Option(metavar="P.jsonl", help="Lines of id and text.")] = None,
    as_json: Json = False,
    against: Annotated[str | None, Option(metavar="DIR", help="A run with the other split, to compare.")] = None,
    preset: Preset = None,
    config: Config = None,
    sets: Sets = None,
    address: Address = None,
) -> None:
    """Score a run's predictions and write its report, or score anyone's."""
    if folder is not None and questions is None and predictions is None:
        from rise_ray import api
        from rise_ray.storage import files

        settings = _settings(lambda: api.recorded_settings(folder, address), preset, config, sets)
        summary = api.score(folder, settings, address=address, against=against)
        if as_json:
            print(files.read_bytes(files.join(summary.folder, "reports", "scores.json")).decode())
            raise typer.Exit(1 if summary.failures else 0)
        _finish(summary)
    elif folder is None and against is None and questions is not None and predictions is not None:
        from rise_ray.scoring import answers

        scores = answers.score_files(questions, predictions)
        _tell("Warning", answers.warnings(scores))
        print(json.dumps(scores) if as_json else answers.describe(scores))
    else:
        raise typer.BadParameter("give either DIR, or both --questions and --predictions")


_add_late_stage("report", "Draw overlays and write the report from whatever DIR holds.")


@app.command()
def status(folder: Folder, as_json: Json = False) -> None:
    """Show what is done, stale, missing or failed, and why."""
    from rise_ray import api

    found = api.status(folder)
    print(json.dumps(asdict(found)) if as_json else found)


@app.command()
def evaluate_tracks(
    source: Annotated[str, Argument(metavar="MANIFEST|DIR", help="The cameras and region, or a reviewed run folder.")],
    tracks: Annotated[str | None, Argument(metavar="[TRACKS]", help="A Parquet file, or a folder of them.")] = None,
    truth: Annotated[str | None, Argument(metavar="[TRUTH]", help="True cuboids, likewise.")] = None,
    as_json: Json = False,
) -> None:
    """Score 3D tracks: the paper's metrics, with IDF1 and HOTA.

    Give MANIFEST TRACKS TRUTH, or DIR alone to score its unedited tracks on the frames that were verified in review.
    """
    from rise_ray.storage import files

    if tracks is not None and truth is not None:
        from rise_ray.recordings.manifest import read_manifest
        from rise_ray.scoring import tracks as scoring

        result = scoring.evaluate_tracks(read_manifest(source), tracks, truth)
        print(json.dumps(result) if as_json else scoring.describe(result))
    elif tracks is None and not files.is_file(source):
        from rise_ray.editing.tracks.evaluation import evaluate_reviewed
        from rise_ray.run_metadata import read_required_metadata
        from rise_ray.storage.run_directory import RunDirectory

        folder = RunDirectory.at(source)
        reviewed = evaluate_reviewed(folder, read_required_metadata(folder).manifest_of(folder))
        print(json.dumps(reviewed.as_json()) if as_json else reviewed)
    else:
        raise typer.BadParameter("give either MANIFEST TRACKS TRUTH, or a run folder alone")


def _serve(path: str, is_run: bool, port: int) -> None:
    from rise_ray.review.server import Server
    from rise_ray.review.workspace import Workspace

    server = Server(Workspace(path, is_run=is_run), port)
    print("Open this link, and keep it to yourself. Ctrl-C stops the server.", file=sys.stderr)
    print(server.link, flush=True)
    with suppress(KeyboardInterrupt):
        server.run()


@app.command()
def review(folder: Folder, port: Port = 0) -> None:
    """Correct tracks and questions, and draw priors, in the browser."""
    _serve(folder, True, port)


@app.command()
def calibrate(
    manifest: Annotated[str, Argument(metavar="MANIFEST", help="Its cameras need no calibration yet.")], port: Port = 0
) -> None:
    """Calibrate cameras and draw priors in the browser, before any run."""
    _serve(manifest, False, port)


class Format(StrEnum):
    csv = "csv"
    openlabel = "openlabel"
    release = "release"
    llamafactory = "llamafactory"


@app.command()
def export(
    folder: Folder,
    to: Annotated[
        Format,
        Option(metavar="FORMAT", help="Tracks as csv or openlabel; the dataset as a release or for llamafactory."),
    ],
    out: Annotated[str | None, Option(metavar="DIR", help="By default, DIR/exports/FORMAT.")] = None,
    version: Annotated[str | None, Option(metavar="TEXT", help="release: its version, such as 1.0.")] = None,
    licence: Annotated[str | None, Option(metavar="FILE", help="release: the text of its licence.")] = None,
    hide_test_answers: Annotated[bool, Option("--hide-test-answers", help="release: keep them apart.")] = False,
    codec: Annotated[str, Option(metavar="NAME", help="llamafactory: how the model's family writes boxes.")] = "plain",
) -> None:
    """Write a run's tracks or dataset in another tool's format."""
    from rise_ray.pipeline import export as exports
    from rise_ray.storage.run_directory import RunDirectory

    source = RunDirectory.at(folder)
    if to == Format.csv:
        print(*exports.to_csv(source, out), sep="\n")
    elif to == Format.openlabel:
        print(*exports.to_openlabel(source, out), sep="\n")
    elif to == Format.llamafactory:
        print(exports.to_llamafactory(source, out, codec))
    elif version is None or licence is None:
        raise typer.BadParameter("--to release needs --version and --licence")
    else:
        print(*exports.to_release(source, out, version, licence, hide_test_answers), sep="\n")


def main() -> None:
    try:
        app()
    except Exception as error:
        from rise_ray.inputs import InputError

        if not isinstance(error, InputError | OSError) and not type(error).__module__.startswith("botocore"):
            raise
        advice = ": check the permissions of the folders, or your credentials" * isinstance(error, PermissionError)
        print(f"Error: {error}{advice}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
