"""Draws a recording's overlay, and writes the report."""

import logging

from rise_ray.pipeline.recording_plan import RecordingContext
from rise_ray.pipeline.stage import TaskMetadata, TaskOutput
from rise_ray.pipeline.stages.report import ReportInput, ReportMetadata
from rise_ray.pipeline.stages.tracks import TRACKS
from rise_ray.reports.recording import report_recording

logger = logging.getLogger(__name__)


def write_overlay(recording: RecordingContext) -> TaskOutput[TaskMetadata]:
    marker = recording.directory.markers.read(recording.get_task_name(TRACKS.name))
    paths = report_recording(
        recording.directory,
        recording.intersection,
        recording.recording,
        recording.open_timeline(),
        recording.settings.report,
        blur=recording.settings.qa.blur,
        notes=TRACKS.read_metadata(marker).notes if marker else [],
    )
    return TaskOutput(paths, TaskMetadata())


def write_report_page(task_input: ReportInput) -> TaskOutput[ReportMetadata]:
    from rise_ray.reports.page import write_report  # which workers that draw overlays need not load

    logger.info("Writing the report")
    report = write_report(
        task_input.directory,
        task_input.manifest,
        task_input.settings,
        task_input.models,
        others=task_input.comparison,
        failures=task_input.failures,
        omission=task_input.omission,
    )
    return TaskOutput(report.outputs, ReportMetadata(text=report.text))
