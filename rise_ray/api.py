"""Each command of `rise` as a plain function.

Paths are local or s3://. `address` names a Ray cluster, or is `in-process` to work without Ray. Without it, RAY_ADDRESS
or a local Ray instance is used, and a process that is already connected to Ray stays on its cluster. Without
`settings`, a function takes those of the run directory's last command. Bad input raises `InputError`. A recording that
fails raises nothing: it is in `Summary.failures`.
"""

import logging
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from rise_ray.config import Settings, change, load_settings
from rise_ray.formats.predictions import Contestant
from rise_ray.formats.shards import INDEX_NAME, Index
from rise_ray.inputs import InputError
from rise_ray.pipeline import publication
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.execution.cluster import LOCAL_ADDRESS, resolve_address
from rise_ray.pipeline.execution.executor import IN_PROCESS_ADDRESS, has_cuda
from rise_ray.pipeline.export import to_csv as export_csv
from rise_ray.pipeline.export import to_llamafactory as export_llamafactory
from rise_ray.pipeline.export import to_openlabel as export_openlabel
from rise_ray.pipeline.export import to_release as export_release
from rise_ray.pipeline.fingerprints import HashingPolicy
from rise_ray.pipeline.pilot_sample import sample_manifest
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.run_log import configure_console_logging
from rise_ray.pipeline.session import open_context, open_executor, prepare_for_review, run_stages
from rise_ray.pipeline.stage import AnyStage, collect_dependencies
from rise_ray.pipeline.stage_list import STAGES
from rise_ray.pipeline.stages.masks import MASKS
from rise_ray.pipeline.stages.predictions import list_evaluated_models
from rise_ray.pipeline.stages.scenes import SCENES
from rise_ray.pipeline.stages.shards import SHARDS
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.pipeline.status import Status, get_status
from rise_ray.recordings.manifest import read_manifests
from rise_ray.reports.settings import DEMO_NOTICE
from rise_ray.run_metadata import RunMetadata, read_required_metadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.tracking.features.voxel_bounds import check_voxel_count

if TYPE_CHECKING:
    from rise_ray.editing.tracks.evaluation import Evaluation
    from rise_ray.pipeline.input_check import CheckResult
    from rise_ray.recordings.starter import Starter

__all__ = [
    "benchmark", "check", "default_settings", "demo", "demo_settings", "evaluate_reviewed_tracks", "export_csv",
    "export_llamafactory", "export_openlabel", "export_release", "init", "load_run_settings", "pilot", "predict", "qa",
    "recorded_settings", "rename_edits", "report", "run", "score", "segment", "status", "track", "train",
    "upgrade_for_review",
]  # fmt: skip

logger = logging.getLogger(__name__)
configure_console_logging()

type Path = str | os.PathLike[str]
type Manifests = Path | Sequence[Path]


def default_settings(address: str | None = None) -> Settings:
    """The `cpu` preset for a local run on a machine without CUDA, and otherwise `paper`."""
    if resolve_address(address) in (LOCAL_ADDRESS, IN_PROCESS_ADDRESS) and not has_cuda():
        logger.info("Using the cpu preset, since this machine has no CUDA device")
        return load_settings("cpu")
    return load_settings("paper")


def load_run_settings(folder: Path) -> Settings | None:
    """The settings in the directory's run.json, or None if it has none yet."""
    metadata = RunMetadata.read(_open_directory(folder))
    return metadata.settings if metadata else None


def recorded_settings(folder: Path, address: str | None = None) -> Settings:
    """Those of the directory's last command, or the default for a directory that was only given shards."""
    directory = _open_directory(folder)
    if RunMetadata.read(directory) is None and files.exists(files.join(directory.shards, INDEX_NAME)):
        return default_settings(address)
    return read_required_metadata(directory).settings


def demo_settings() -> Settings:
    """The `cpu` preset, cut down to minutes."""
    changes = {
        "qa": {"min_clips": 1, "questions_per_sample": 30},
        "train": {"max_steps": 12},
        "predict": {"max_tokens": 64},
        "report": {"notice": DEMO_NOTICE},
    }
    return change(load_settings("cpu"), changes, "the demo")


def init(folder: Path) -> Starter:
    """Write a first manifest.yaml in a directory of videos. An existing one is never replaced."""
    from rise_ray.recordings.starter import write_starter

    return write_starter(os.fspath(folder))


def check(manifests: Manifests, settings: Settings | None = None, *, pictures: Path | None = None) -> CheckResult:
    """Validate inputs in seconds, without Ray. `pictures` is a directory for images of the calibration."""
    from rise_ray.pipeline.input_check import check_manifests

    request = _read_request(manifests, settings or Settings())
    assert request.manifest
    return check_manifests(
        request.manifests, request.manifest, request.settings, None if pictures is None else os.fspath(pictures)
    )


def segment(
    manifests: Manifests,
    out: Path,
    settings: Settings | None = None,
    *,
    address: str | None = None,
    prune: bool = False,
) -> Summary:
    """Write masks/. `prune` allows leaving out a manifest of the last run, which withdraws its recordings."""
    return _run_from_manifests("segment", _select_stages_up_to(MASKS), manifests, out, settings, address, prune)


def track(
    manifests: Manifests,
    out: Path,
    settings: Settings | None = None,
    *,
    address: str | None = None,
    prune: bool = False,
) -> Summary:
    """Write masks/, rigs/, tracks/ and observations/."""
    summary = _run_from_manifests("track", _select_stages_up_to(TRACKS), manifests, out, settings, address, prune)
    summary.notes.append(f"`rise report {os.fspath(out)}` draws the tracks over the videos")
    return summary


def qa(
    manifests: Manifests,
    out: Path,
    settings: Settings | None = None,
    *,
    address: str | None = None,
    prune: bool = False,
) -> Summary:
    """Track, then write shards/."""
    return _run_from_manifests("qa", _select_stages_up_to(SHARDS), manifests, out, settings, address, prune)


def run(
    manifests: Manifests,
    out: Path,
    settings: Settings | None = None,
    *,
    address: str | None = None,
    prune: bool = False,
) -> Summary:
    """Run every stage, as far as the recordings allow."""
    return _run_from_manifests("run", _select_default_stages(), manifests, out, settings, address, prune)


def pilot(manifests: Manifests, out: Path, settings: Settings | None = None, *, address: str | None = None) -> Summary:
    """Take seconds of each intersection through every stage, in the directory pilot/, and project the whole job."""
    from rise_ray.editing.drawings import Drawings
    from rise_ray.pipeline.pilot import get_pilot_settings, project_full_run
    from rise_ray.qa.checks import check_inputs

    recorded = load_run_settings(out)
    full = _read_request(manifests, settings or recorded or default_settings(address))
    assert full.manifest
    parent = _open_directory(out)
    manifest = Drawings.apply(parent, full.manifests, full.manifest).manifest
    for note in check_inputs(manifest, full.settings.qa):
        logger.info("Note: %s", note)
    request = full.model_copy(
        update={
            "manifest": sample_manifest(full.manifest),
            "settings": get_pilot_settings(full.settings),
            "is_pilot": True,
        }
    )
    stages = _select_default_stages()

    def replace_scores(context: RunContext, summary: Summary) -> None:
        summary.tables = project_full_run(context, stages, manifest, full.settings, summary)

    directory = RunDirectory(parent.path("pilot"))
    with open_executor(address, request.settings, directory) as executor:
        return run_stages(directory, stages, request, executor, command="pilot", prune=True, after_run=replace_scores)


def demo(out: Path, settings: Settings | None = None, *, address: str | None = None) -> Summary:
    """Simulate three intersections into scenes/, and run every stage on them."""
    directory = _open_directory(out)
    settings = settings or load_run_settings(out) or demo_settings()
    manifest_paths = SCENES.list_manifest_paths(directory)

    def check_directory(context: RunContext) -> None:
        suffixes = tuple(path.removeprefix(directory.root) for path in manifest_paths)  # the directory may have moved
        if not all(path.endswith(suffixes) for path in context.metadata.manifests):
            raise InputError(f"{directory.root}: holds a run of other manifests: name another --out for the demo")
        context.get_model_variants()

    with open_executor(address, settings, directory) as executor:
        request = RunMetadata(settings=settings)
        summary = run_stages(directory, [SCENES], request, executor, command="demo", before_run=check_directory)
        if summary.failures:
            return summary
        request = _read_request(manifest_paths, settings)
        return run_stages(directory, _select_default_stages(), request, executor, command="demo")


def train(folder: Path, settings: Settings | None = None, *, address: str | None = None) -> Summary:
    """Fine-tune on the directory's shards, and write adapters/."""
    return _run_from_shards("train", ["train"], folder, settings, address)


def predict(folder: Path, settings: Settings | None = None, *, address: str | None = None) -> Summary:
    """Answer the test questions, zero-shot and with each adapter that is up to date, and write predictions/."""
    return _run_from_shards("predict", ["predict"], folder, settings, address)


def score(
    folder: Path, settings: Settings | None = None, *, address: str | None = None, against: Path | None = None
) -> Summary:
    """Score the predictions and write reports/. `against` is a run with the other kind of split, to compare."""

    def check_predictions(context: RunContext) -> None:
        _require_predictions(context)
        if against is not None:
            context.comparison = _require_predictions(_open_stored_context(against))

    return _run_from_shards("score", ["report"], folder, settings, address, check_predictions)


def benchmark(folder: Path, settings: Settings | None = None, *, address: str | None = None) -> Summary:
    """The paper's tables: train, predict and score, on one frame as well as five and on a clip-random split too."""
    settings = change(settings or recorded_settings(folder, address), {"model": {"one_frame": True}}, "rise benchmark")
    return _run_from_shards("benchmark", ["train", "predict", "benchmark", "report"], folder, settings, address)


def report(folder: Path, settings: Settings | None = None, *, address: str | None = None) -> Summary:
    """Write reports/ from whatever the directory holds: tracks, shards and predictions."""
    directory = _open_directory(folder)
    stored = read_required_metadata(directory)
    request = RunMetadata(settings=settings or stored.settings)

    def check_manifests(context: RunContext) -> None:
        publication.require_current_redaction(context, publication.ProblemKind.UNREADABLE_MANIFEST)

    with open_executor(address, request.settings, directory) as executor:
        stages = _select_stages_of(["report"])
        return run_stages(directory, stages, request, executor, command="report", before_run=check_manifests)


def status(folder: Path) -> Status:
    """What is done, stale, missing or failed, and why."""
    return get_status(_open_stored_context(folder))


def rename_edits(
    folder: Path, intersection: str, new_id: str, *, recording: str | None = None, camera: str | None = None
) -> int:
    """Move the edits of a camera, or else a recording, or else an intersection, to `new_id`. Returns their number."""
    from rise_ray.editing.renaming import Rename
    from rise_ray.pipeline.edit_mapping import move_edits

    return move_edits(_open_directory(folder), Rename(intersection, recording, camera, new_id))


def upgrade_for_review(folder: Path) -> None:
    """Add to a run directory of an earlier release whatever the review app needs."""
    directory = _open_directory(folder)
    prepare_for_review(directory, read_required_metadata(directory))


def evaluate_reviewed_tracks(folder: Path) -> Evaluation:
    """Score the directory's unedited tracks on the frames that reviewers have verified."""
    from rise_ray.editing.tracks.evaluation import evaluate_reviewed

    upgrade_for_review(folder)
    directory = _open_directory(folder)
    return evaluate_reviewed(directory, read_required_metadata(directory).manifest_of(directory))


def _open_directory(path: Path) -> RunDirectory:
    return RunDirectory.at(os.fspath(path))


def _open_stored_context(path: Path) -> RunContext:
    directory = _open_directory(path)
    return open_context(directory, read_required_metadata(directory), HashingPolicy.IF_CHANGED)[0]


def _read_request(manifests: Manifests, settings: Settings) -> RunMetadata:
    paths = [os.fspath(path) for path in ([manifests] if isinstance(manifests, str | os.PathLike) else manifests)]
    manifest = read_manifests(paths)
    check_voxel_count(manifest, settings.tracking.voxel)
    return RunMetadata(manifests=[files.resolve(path) for path in paths], manifest=manifest, settings=settings)


def _select_default_stages() -> list[AnyStage]:
    return [stage for stage in STAGES if not stage.is_optional]


def _select_stages_up_to(last_stage: AnyStage) -> list[AnyStage]:
    required = collect_dependencies(last_stage)
    return [stage for stage in STAGES if stage in required]


def _select_stages_of(commands: Sequence[str]) -> list[AnyStage]:
    return [stage for stage in STAGES if stage.command in commands]


def _run_from_manifests(
    command: str,
    stages: Sequence[AnyStage],
    manifests: Manifests,
    out: Path,
    settings: Settings | None,
    address: str | None,
    prune: bool,
) -> Summary:
    directory = _open_directory(out)
    request = _read_request(manifests, settings or load_run_settings(out) or default_settings(address))
    with open_executor(address, request.settings, directory) as executor:
        return run_stages(directory, stages, request, executor, command=command, prune=prune)


def _run_from_shards(
    command: str,
    stage_commands: Sequence[str],
    folder: Path,
    settings: Settings | None,
    address: str | None,
    before_run: Callable[[RunContext], None] = lambda context: None,
) -> Summary:
    directory = _open_directory(folder)
    Index.read(directory.shards)
    request = RunMetadata(settings=settings or recorded_settings(folder, address))

    def check_command(context: RunContext) -> None:
        before_run(context)
        if "report" in stage_commands:
            publication.require_current_redaction(context, publication.ProblemKind.WITHDRAWN_FOOTAGE)

    with open_executor(address, request.settings, directory) as executor:
        stages = _select_stages_of(stage_commands)
        return run_stages(directory, stages, request, executor, command=command, before_run=check_command)


def _require_predictions(context: RunContext) -> list[Contestant]:
    if models := list_evaluated_models(context):
        return models
    raise InputError(f"{context.directory.root}: has no predictions that are up to date: run `rise predict` on it")
