"""One command on one run directory: lock it, validate everything, and only then record the command and run it."""

import json
import logging
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from rise_ray.config import Settings, diff_settings
from rise_ray.inputs import InputError
from rise_ray.pipeline import guards
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.execution.cluster import Cluster, is_in_job
from rise_ray.pipeline.execution.executor import IN_PROCESS_ADDRESS, Executor, InProcessExecutor
from rise_ray.pipeline.execution.ray_executor import RayExecutor
from rise_ray.pipeline.fingerprints import FingerprintStore, HashingPolicy
from rise_ray.pipeline.footage import check_renamed_edits, fingerprint_footage, get_footage_hashes
from rise_ray.pipeline.migration import Migration, plan_migration, plan_unedited_copies
from rise_ray.pipeline.results import Summary
from rise_ray.pipeline.run_log import RunLog
from rise_ray.pipeline.runner import cleanup
from rise_ray.pipeline.runner.stage_runner import StageRunner, group_stages
from rise_ray.pipeline.stage import AnyStage
from rise_ray.pipeline.stage_list import STAGES
from rise_ray.run_metadata import RunMetadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory
from rise_ray.storage.run_lock import acquire_run_lock

logger = logging.getLogger(__name__)


def open_context(directory: RunDirectory, stored: RunMetadata, policy: HashingPolicy) -> tuple[RunContext, Migration]:
    """Return a context that reads no inputs, with the directory's migration applied in memory."""
    fingerprints = FingerprintStore(directory, policy)
    migration = plan_migration(RunContext(directory, stored, fingerprints, reads_inputs=False))
    context = RunContext(
        directory, migration.metadata, fingerprints, reads_inputs=False, marker_overrides=migration.markers
    )
    return context, migration


def prepare_for_review(directory: RunDirectory, stored: RunMetadata) -> None:
    """Write the part of a migration that the review app needs, if there is any."""
    migration = Migration(stored)
    plan_unedited_copies(
        RunContext(directory, stored, FingerprintStore(directory, HashingPolicy.NEVER), False), migration
    )
    if migration.copies:
        with acquire_run_lock(directory):
            cleanup.write_migration(migration)


@contextmanager
def open_executor(address: str | None, settings: Settings, directory: RunDirectory) -> Iterator[Executor]:
    if address == IN_PROCESS_ADDRESS:
        yield InProcessExecutor()
        return
    with Cluster(address, settings.cluster.cpus) as cluster:
        yield RayExecutor(cluster, None if files.is_remote(directory.root) else directory.metadata_path)


def run_stages(
    directory: RunDirectory,
    stages: Sequence[AnyStage],
    request: RunMetadata,
    executor: Executor,
    *,
    command: str,
    prune: bool = False,
    before_run: Callable[[RunContext], None] = lambda context: None,
    after_run: Callable[[RunContext, Summary], None] = lambda context, summary: None,
) -> Summary:
    """Run the pending tasks of `stages`.

    `request` has the command's settings, and its manifests if it names any. `before_run` may raise `InputError`.
    """
    if is_in_job() and "/runtime_resources/working_dir_files/" in directory.root:
        raise InputError(
            f"{directory.root}: lies in the job's working directory, which Ray deletes when the job ends: "
            "name an s3:// URL, or an absolute path on a disk that all nodes share"
        )
    with ExitStack() as stack:
        # A new directory is locked only once the command is known to be valid, so that a refusal leaves nothing.
        is_new = RunMetadata.read(directory) is None
        if not is_new:
            stack.enter_context(acquire_run_lock(directory))
        session = _Session(directory, request, executor, stack.enter_context(RunLog(directory, command)))
        session.validate(stages, prune=prune)
        before_run(session.context)
        if is_new:
            stack.enter_context(acquire_run_lock(directory))
            if files.exists(directory.metadata_path):
                raise InputError(f"{directory.root}: another run has just written to it: run the command again")
        summary = session.run(stages)
        after_run(session.context, summary)
        return summary


class _Session:
    def __init__(self, directory: RunDirectory, request: RunMetadata, executor: Executor, log: RunLog) -> None:
        self._log = log
        self._stored = RunMetadata.read(directory)
        self._stored_content = files.read_bytes(directory.metadata_path) if self._stored else None
        reads_inputs = request.manifest is not None
        stored_context, self._migration = open_context(directory, self._stored or request, HashingPolicy.ALWAYS)
        self._previous = self._migration.metadata if self._stored else None
        metadata = request
        if previous := self._previous:
            changes: dict[str, Any] = {
                "settings": _inherit_revisions(request.settings, previous.settings),
                "release": version("rise-ray") if self._migration.is_complete else previous.release,
            }
            if reads_inputs:
                changes |= {"manifests": request.manifests, "manifest": request.manifest, "is_pilot": request.is_pilot}
            metadata = previous.model_copy(update=changes)
            _log_changed_settings(previous.settings, metadata.settings)
        self.context = RunContext(
            directory,
            metadata,
            stored_context.fingerprints,
            reads_inputs,
            executor,
            marker_overrides=self._migration.markers,
        )
        self._withdrawn: list[str] = []
        self._has_written = False

    def validate(self, stages: Sequence[AnyStage], *, prune: bool) -> None:
        context = self.context
        foreign_masks = guards.check_foreign_files(context, self._stored, list(dict.fromkeys([*stages, *STAGES])))
        if context.reads_inputs:
            self._validate_manifests(foreign_masks, prune=prune)
        for stage in stages:
            stage.validate_inputs(context)

    def run(self, stages: Sequence[AnyStage]) -> Summary:
        context = self.context
        runner = StageRunner(context, self._record_command)
        if context.reads_inputs:
            runner.summary.notes += context.drawings.problems
        if self._migration.copies:  # planning must find these files
            self._record_command()
            context.clear_output_cache()
        try:
            for group in group_stages(stages):
                if reason := group[0].get_skip_reason(context):
                    if reason not in runner.summary.notes:
                        runner.summary.notes.append(reason)
                    continue
                runner.run_group(group)
                if group[0].group:  # by now the inputs are known to be usable
                    self._remove_withdrawn(stages, runner.summary)
                if group[0].group or group[0].shows_frames:
                    self._remove_unverified_frames()
        except InputError:
            if self._has_written and not runner.has_committed_outputs:
                self._restore_metadata()
            raise
        self._write_metadata()
        if self._has_written:
            logger.debug("Summary:\n%s", runner.summary)
            runner.summary.log = self._log.path
        return runner.summary

    def _validate_manifests(self, foreign_masks: Sequence[str], *, prune: bool) -> None:
        context = self.context
        manifest = context.metadata.manifest
        assert manifest
        protected_paths = guards.find_protected_paths(
            context, [*context.metadata.protected_paths, *foreign_masks], STAGES
        )
        fingerprint_footage(manifest, context.fingerprints)
        footage = get_footage_hashes(manifest, context.fingerprints)
        self._withdrawn = guards.find_withdrawn_recordings(context, self._previous, STAGES)
        if previous := self._previous:
            if not prune:
                guards.check_omitted_manifests(previous, context.metadata, self._withdrawn)
            check_renamed_edits(
                context.directory, previous, context.metadata.model_copy(update={"footage": footage}), prune=prune
            )
        changes = {"protected_paths": protected_paths, "footage": context.metadata.footage | footage}
        context.metadata = context.metadata.model_copy(update=changes)
        context.drawings.write_files()

    def _record_command(self) -> None:
        if not self._has_written:
            self._has_written = True
            self._write_metadata()
            self._log.create_file()

    def _write_metadata(self) -> None:
        """run.json goes last, since it marks the migration as done."""
        self.context.fingerprints.save()
        cleanup.write_migration(self._migration)
        if self.context.metadata != self._stored:
            self.context.metadata.write(self.context.directory)
            self._stored = self.context.metadata

    def _restore_metadata(self) -> None:
        """For a refusal that only the cluster or a worker could find."""
        path = self.context.directory.metadata_path
        if self._stored_content is None:
            files.remove(path)
        else:
            files.write_bytes(path, self._stored_content)
        self._log.delete_file()

    def _remove_withdrawn(self, stages: Sequence[AnyStage], summary: Summary) -> None:
        if self._withdrawn:
            self._record_command()
            cleanup.delete_withdrawn_outputs(self.context, STAGES, stages, self._withdrawn)
            names = textwrap.shorten(unquote(", ".join(self._withdrawn)), guards.MAX_LISTED_CHARACTERS)
            summary.notes.append(
                f"the manifests no longer name {len(self._withdrawn)} recordings ({names}), so they leave the tracks, "
                "the dataset and the report. Their masks and edits are kept, and so are earlier exports and pilots."
            )

    def _remove_unverified_frames(self) -> None:
        for stage in STAGES:
            if stage.shows_frames and (paths := cleanup.list_unverified_outputs(self.context, stage)):
                self._record_command()
                cleanup.delete_unverified_outputs(self.context, stage, STAGES, paths)
                logger.info("Removed stale %s, and the report, since they may show what is now withheld", stage.label)


def _inherit_revisions(settings: Settings, previous: Settings) -> Settings:
    return settings.model_copy(update={"revisions": previous.revisions | settings.revisions})


def _log_changed_settings(old: Settings, new: Settings) -> None:
    for name, (old_value, new_value) in diff_settings(old, new).items():
        logger.info("Setting changed from run.json: %s: %s -> %s", name, json.dumps(old_value), json.dumps(new_value))
