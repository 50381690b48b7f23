"""`rise check`: validates manifests in seconds, without Ray and without a run directory."""

import logging
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from rise_ray.config import Settings
from rise_ray.editing.drawings import Drawings
from rise_ray.pipeline.fingerprints import FingerprintStore, HashingPolicy
from rise_ray.pipeline.footage import check_split_leakage, fingerprint_footage
from rise_ray.pipeline.guards import check_destinations
from rise_ray.pipeline.preflight import check_recordings
from rise_ray.qa.checks import check_files, check_plan
from rise_ray.qa.splits import assign_sides
from rise_ray.recordings.manifest import Manifest
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckResult:
    """As text, it is a line for each intersection."""

    manifest: Manifest
    warnings: list[str]
    notes: list[str]
    pictures: list[str]
    """The paths of the images that were written."""

    def __str__(self) -> str:
        lines = list(self.pictures)
        for intersection in self.manifest.intersections:
            views = [view for recording in intersection.recordings for view in recording.views.values()]
            calibrated_count = sum(camera.calibrated for camera in intersection.cameras)
            lines.append(
                f"{intersection.id}: ok: cameras: {len(intersection.cameras)} ({calibrated_count} calibrated), "
                f"recordings: {len(intersection.recordings)}, "
                f"views to segment: {sum(not view.masks for view in views)} of {len(views)}"
            )
        return "\n".join(lines)


def check_manifests(
    paths: list[str], manifest: Manifest, settings: Settings, image_directory: str | None
) -> CheckResult:
    """`manifest` is what the files `paths` hold. Raises `InputError` for what would stop a run."""
    with TemporaryDirectory() as scratch:
        directory = RunDirectory(scratch)
        drawings = Drawings.apply(directory, paths, manifest)
        images = []
        if image_directory is not None:  # first, since they show why a calibration is rejected
            images = _write_images(drawings.manifest, manifest, image_directory, settings)
            logger.info("Wrote %d images to %s", len(images), image_directory)
        warnings = check_recordings(drawings.manifest) + drawings.problems
        notes = check_plan(drawings.manifest, settings.qa)
        findings = check_files(drawings.manifest.intersections, settings.qa)
        splits = assign_sides(drawings.manifest, directory.split, settings.qa.split, findings.layouts)
        if len(set(splits.intersections.values())) > 1:
            fingerprints = FingerprintStore(directory, HashingPolicy.ALWAYS)
            fingerprint_footage(manifest, fingerprints)
            check_split_leakage(manifest, splits, fingerprints)
    return CheckResult(manifest, warnings, notes + findings.notes, images)


def _write_images(edited: Manifest, original: Manifest, output_directory: str, settings: Settings) -> list[str]:
    from rise_ray.reports.check import list_image_names, write_check_pictures

    names = [name for intersection in original.intersections for name in list_image_names(intersection)]
    check_destinations((files.resolve(name, output_directory) for name in names), original.list_input_paths())
    return write_check_pictures(edited, output_directory, blur=settings.qa.blur)
