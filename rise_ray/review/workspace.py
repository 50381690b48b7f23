"""What the app was opened on: a run folder, or the manifest of a site that has had no run."""

from rise_ray.config import Settings
from rise_ray.formats.timelines import open_timeline
from rise_ray.inputs import InputError
from rise_ray.recordings.manifest import Intersection, Manifest, Recording, read_manifest
from rise_ray.recordings.timeline import Timeline
from rise_ray.run_metadata import read_required_metadata
from rise_ray.storage import files
from rise_ray.storage.run_directory import RunDirectory


class Workspace:
    """Requests name intersections, recordings and cameras by id, and never a path."""

    manifest: Manifest
    manifest_paths: list[str]
    settings: Settings

    def __init__(self, path: str, *, is_run: bool) -> None:
        self.path = files.resolve(path)
        self.run = RunDirectory(self.path) if is_run else None
        self.root = self.path if is_run else files.parent(self.path)
        """The folder that holds reviews/."""
        self._timelines: dict[tuple[str, str], Timeline] = {}
        self.reload()

    def reload(self) -> None:
        """Reads the run's record or the manifest again, as each page does when it loads."""
        if self.run is None:
            self.manifest, self.manifest_paths, self.settings = read_manifest(self.path), [self.path], Settings()
        else:
            record = read_required_metadata(self.run)
            self.manifest = record.manifest_of(self.run)
            self.manifest_paths, self.settings = record.manifests, record.settings
        self._timelines = {}

    @property
    def folder(self) -> RunDirectory:
        if self.run is None:
            raise InputError("This page needs a run: use `rise run`, then `rise review` on its folder")
        return self.run

    def site(self, intersection: str) -> Intersection:
        for site in self.manifest.intersections:
            if site.id == intersection:
                return site
        raise InputError(f"There is no intersection {intersection!r}: choose another")

    def recording(self, intersection: str, recording: str) -> Recording:
        for one in self.site(intersection).recordings:
            if one.id == recording:
                return one
        raise InputError(f"{intersection!r} has no recording {recording!r}: choose another")

    def timeline(self, intersection: str, recording: str) -> Timeline:
        timelines, key = self._timelines, (intersection, recording)
        if key not in timelines:
            timelines[key] = open_timeline(self.run, intersection, self.recording(*key))
        return timelines[key]
