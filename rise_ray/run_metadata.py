"""run.json: the manifests and settings that a run directory was last made from."""

import json
from importlib.metadata import version
from typing import Self

from pydantic import Field

from rise_ray.config import Settings
from rise_ray.inputs import InputError, Strict, validate
from rise_ray.recordings.manifest import Manifest
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory, encode_id_path

FORMAT_VERSION = 1


class RunMetadata(Strict):
    format_version: int = FORMAT_VERSION
    """Of the whole run folder."""
    release: str = Field(default_factory=lambda: version("rise-ray"))
    manifests: list[str] = Field(default_factory=list)
    """Their absolute paths."""
    manifest: Manifest | None = None
    """All of them as one, with absolute paths. None in a folder that was only given shards."""
    settings: Settings
    footage: dict[str, str] = Field(default_factory=dict)
    """The content hash of every view that this directory has had, by INTERSECTION/RECORDING/CAMERA."""
    protected_paths: list[str] = Field(default_factory=list)
    """The user's own files under masks/, relative to the run directory. No command replaces or deletes them."""
    is_pilot: bool = False
    """Whether `manifest` is a short sample of what `manifests` name."""

    @classmethod
    def read(cls, folder: RunDirectory) -> Self | None:
        try:
            if not files.exists(folder.metadata_path):
                return None
            data = json.loads(files.read_bytes(folder.metadata_path))
            found = data["format_version"]
        except PermissionError:
            raise InputError(f"{folder.root}: may not be read: check its permissions, or your credentials") from None
        except ValueError, KeyError, TypeError:
            raise InputError(
                f"{folder.metadata_path}: is not the record of a run: move it, or name another folder"
            ) from None
        if found != FORMAT_VERSION:
            raise InputError(
                f"{folder.metadata_path}: format_version: is {found}, and this release reads {FORMAT_VERSION}: "
                "use the release of rise-ray that wrote it, or another folder"
            )
        return validate(cls, data, folder.metadata_path)

    def manifest_of(self, folder: RunDirectory) -> Manifest:
        if self.manifest is None:
            raise InputError(f"{folder.root}: has shards and no recordings: name the folder in which they were made")
        return self.manifest

    def list_recording_names(self) -> set[str]:
        """Return INTERSECTION/RECORDING for each recording that the directory has, or has had."""
        current = self.manifest.recordings() if self.manifest else ()
        names = {encode_id_path(intersection.id, recording.id) for intersection, recording in current}
        return names | {view_name.rpartition("/")[0] for view_name in self.footage}

    def write(self, folder: RunDirectory) -> None:
        files.write_bytes(folder.metadata_path, self.model_dump_json(indent=1).encode())


def read_required_metadata(folder: RunDirectory) -> RunMetadata:
    record = RunMetadata.read(folder)
    if record is None:
        raise InputError(f"{folder.root}: holds no run: name the --out folder of `rise run`, `rise track` or `rise qa`")
    return record
