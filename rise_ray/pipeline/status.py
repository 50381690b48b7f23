"""The state of each task of a run directory. It walks the stage list as a run does, but writes nothing."""

import copy
import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import get_args
from urllib.parse import unquote

from rise_ray.inputs import InputError
from rise_ray.pipeline.context import RunContext
from rise_ray.pipeline.publication import read_current_manifest
from rise_ray.pipeline.results import join_sections, truncate_lines
from rise_ray.pipeline.stage import AnyStage
from rise_ray.pipeline.stage_list import STAGES
from rise_ray.pipeline.threads import map_in_threads
from rise_ray.recordings.manifest import read_manifests
from rise_ray.storage.completion_markers import State

MAX_PENDING_LINES = 20  # of tasks that are stale or were interrupted; every failure is shown


@dataclass(frozen=True)
class UnitStatus:
    stage: str
    unit: str
    """The task's name."""
    state: State
    reason: str


@dataclass
class Status:
    units: list[UnitStatus] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unapplied: list[str] = field(default_factory=list)
    """A line for each edit in reviews/ that is in conflict or no longer applies."""
    next: str = ""
    """What to run for the earliest stage that has work left."""

    def __str__(self) -> str:
        counts = Counter((unit.stage, unit.state) for unit in self.units)
        states = get_args(State)
        table = [f"{'stage':9}" + "".join(f"{state:>9}" for state in states)]
        for stage in dict.fromkeys(unit.stage for unit in self.units):
            table.append(f"{stage:9}" + "".join(f"{counts[stage, state]:9}" for state in states))
        lines = {unit: f"{unquote(unit.unit)}: {unit.state}: {unit.reason}" for unit in self.units if unit.reason}
        failed = [line for unit, line in lines.items() if unit.state == "failed"]
        pending = [line for unit, line in lines.items() if unit.state != "failed"]
        return join_sections(
            table,
            failed + truncate_lines(pending, MAX_PENDING_LINES),
            [f"Not applied: {line}" for line in self.unapplied],
            [f"Note: {note}" for note in self.notes],
            [self.next and f"Next: {self.next}"],
        )


def get_status(stored_context: RunContext) -> Status:
    """Compare the directory with the manifests as they are now, under the settings of the last command."""
    status = Status()
    context = stored_context
    if stored_context.metadata.manifest:
        try:
            context = _read_inputs(stored_context)
            status.unapplied += context.drawings.problems
        except InputError as error:
            status.notes.append(f"the inputs cannot be read now, so changes to them are not shown: {error}")
    for stage in (stage for stage in STAGES if stage.is_counted):
        if stage.command is None and not context.reads_inputs:
            units = _read_stored_units(context, stage, status)
        else:
            try:
                units = _inspect_units(context, stage)
            except InputError as error:
                status.notes = status.notes or [f"changes are not shown for every stage: {error}"]
                units = _read_stored_units(context, stage, status)
        status.units += units
        status.unapplied += stage.list_unapplied_edits(context)
        if not status.next and any(unit.state != "done" for unit in units):
            status.next = _format_command(context, stage)
    return status


def _read_inputs(context: RunContext) -> RunContext:
    metadata = context.metadata
    manifest = read_current_manifest(context) if metadata.is_pilot else read_manifests(metadata.manifests)
    metadata = metadata.model_copy(update={"manifest": manifest})
    current = copy.replace(context, metadata=metadata, reads_inputs=True)
    current.all_recordings  # noqa: B018
    return current


def _inspect_units(context: RunContext, stage: AnyStage) -> list[UnitStatus]:
    statuses = context.inspect_stored_failures(stage)
    is_wanted = not (stage.is_optional or stage.get_skip_reason(context))
    if not (is_wanted or any(status.marker for status in statuses)):
        return []
    units = []
    prefix = stage.get_context(context).name_prefix
    for status in statuses:
        reason = stage.explain_upstream_change(context, status.task) if status.state == "done" else ""
        units.append(
            UnitStatus(
                stage.label, prefix + status.task.name, "stale" if reason else status.state, reason or status.reason
            )
        )
    return units


def _read_stored_units(context: RunContext, stage: AnyStage, status: Status) -> list[UnitStatus]:
    """List the stage's markers, without the keys that would tell whether they are stale."""
    listed = {unit.unit for unit in status.units}
    names = [name for name in context.markers.list_task_names(stage.name) if name not in listed]
    states = map_in_threads(context.markers.get_state, names)
    return [
        UnitStatus(stage.label, name, state, reason) for name, (state, reason, _) in zip(names, states, strict=True)
    ]


def _format_command(context: RunContext, stage: AnyStage) -> str:
    root = context.directory.root
    arguments = [stage.command, root] if stage.command else ["run", *context.metadata.manifests, "--out", root]
    return f"`{shlex.join(['rise', *arguments])}`"
