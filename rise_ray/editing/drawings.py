"""Applies the drawn priors and occluders to a manifest, as files that it then names in place of its own.

Each file is named by its content, so the stages' keys change only when that does, and a job that is reading one is
never disturbed.
"""

import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Self
from urllib.parse import unquote

import PIL.Image

from rise_ray.editing.entries import Entries, roots
from rise_ray.editing.shapes import TOPIC, Shape, ShapeEdit, Sheet
from rise_ray.formats.edit_log import Log, log_keys
from rise_ray.recordings.manifest import Camera, Intersection, Manifest
from rise_ray.recordings.occluders import repainted
from rise_ray.storage import files
from rise_ray.storage.cache_key import compute_hash
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

_REQUESTS = 32  # manifests' folders that are listed at once: on S3, each takes tens of milliseconds


type OccluderFingerprint = Callable[[Intersection, Camera], str | None]


def _stamp_occluders(intersection: Intersection, camera: Camera) -> str | None:
    return camera.occluders and files.stamp(camera.occluders)


@dataclass
class Drawings:
    """Planning writes nothing, so that `rise status` can plan: only `apply` does."""

    folder: RunDirectory
    manifest: Manifest
    problems: list[str] = field(default_factory=list)
    """A line for each conflict, and each edit that no longer applies."""
    fingerprint_occluders: OccluderFingerprint = _stamp_occluders
    _writers: dict[str, Callable[[str], None]] = field(default_factory=dict)

    @classmethod
    def plan(
        cls,
        folder: RunDirectory,
        manifests: Sequence[str],
        manifest: Manifest,
        fingerprint_occluders: OccluderFingerprint = _stamp_occluders,
    ) -> Self:
        """`manifest` is what the files `manifests` hold, and never one that this has made."""
        drawings, sites = cls(folder, manifest, fingerprint_occluders=fingerprint_occluders), []
        places = roots(folder.root, manifests)
        with ThreadPoolExecutor(_REQUESTS) as pool:
            edited = dict(zip(places, pool.map(partial(log_keys, topic=TOPIC), places), strict=True))
        for site in manifest.intersections:
            holders = [root for root, names in edited.items() if encode_id_path(site.id) in names]
            sites.append(drawings._drawn(site, holders) if holders else site)
        drawings.manifest = manifest.model_copy(update={"intersections": sites})
        for name in sorted(edited[folder.root].keys() - {encode_id_path(site.id) for site in sites}):
            drawings.problems.append(f"{unquote(name)}: its drawn priors do not apply: no manifest has it")
        return drawings

    @classmethod
    def apply(cls, folder: RunDirectory, manifests: Sequence[str], manifest: Manifest) -> Self:
        """Plans, and writes the files that the drawn manifest names."""
        drawings = cls.plan(folder, manifests, manifest)
        drawings.write_files()
        return drawings

    def write_files(self) -> None:
        for path, write in self._writers.items():
            if not files.exists(path):
                write(path)

    def _drawn(self, site: Intersection, holders: list[str]) -> Intersection:
        from rise_ray.qa.road import Road

        entries = Entries.read(Log(root, TOPIC, (site.id,), ShapeEdit) for root in holders)
        given = Road.of(site).priors
        sheet = Sheet.of(site, given, entries)
        self.problems += [f"{site.id}: priors: {edit.message}" for edit in sheet.unapplied]
        for rivals in entries.disputed.values():
            people = " and ".join(f"({rival.by})" for rival in rivals)
            title = next((rival.value.title for rival in rivals if isinstance(rival.value, Shape)), "shape")
            self.problems.append(f"{site.id}: priors: {title}: the edits {people} conflict: choose on the Priors page")
        changes: dict[str, object] = {"cameras": [self._occluded(site, camera, sheet) for camera in site.cameras]}
        if (priors := sheet.priors()) != Sheet.of(site, given, Entries([])).priors():
            changes["priors"] = self._file(
                f"{encode_id_path(site.id)}/priors", compute_hash(priors), "json", priors.write
            )
        return site.model_copy(update=changes)

    def _occluded(self, site: Intersection, camera: Camera, sheet: Sheet) -> Camera:
        hiding = sheet.outlines("occluder", camera.id)
        clearing = sheet.outlines("clearing", camera.id) if camera.occluders else []
        if not (hiding or clearing):
            return camera
        key = compute_hash(self.fingerprint_occluders(site, camera), camera.image_size, hiding, clearing)
        write = partial(_write_occluders, camera, sheet)
        return camera.model_copy(
            update={"occluders": self._file(encode_id_path(site.id, camera.id), key, "png", write)}
        )

    def _file(self, name: str, key: str, extension: str, write: Callable[[str], None]) -> str:
        path = self.folder.work("drawn", f"{name}.content-{key}.{extension}")
        self._writers[path] = write
        return path


def _write_occluders(camera: Camera, sheet: Sheet, path: str) -> None:
    hidden = repainted(camera, sheet.outlines("occluder", camera.id), sheet.outlines("clearing", camera.id))
    PIL.Image.fromarray(hidden).save(content := io.BytesIO(), "PNG")
    files.write_bytes(path, content.getvalue())
