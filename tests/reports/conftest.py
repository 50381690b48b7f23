"""A run folder made by hand: one road user drives east below cameras that look straight down."""

from dataclasses import dataclass

import numpy as np
import PIL.Image
import pytest

from rise_ray.formats.masks import Mask, encode, write_masks
from rise_ray.formats.rigs import Rig
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.recordings.manifest import Manifest
from rise_ray.recordings.timeline import Timeline
from rise_ray.reports.recording import report_recording
from rise_ray.reports.settings import ReportSettings
from rise_ray.storage.run_directory import RunDirectory

SIZE, FRAMES = (321, 240), 6


@dataclass
class Junction:
    run: RunDirectory
    manifest: Manifest
    rig: Rig
    tracks: Tracks
    observations: Observations

    @property
    def site(self):
        return self.manifest.intersections[0]

    def refine(self, camera, **fields):
        cameras = self.rig.cameras | {camera: self.rig.cameras[camera].model_copy(update=fields)}
        self.rig = self.rig.model_copy(update={"cameras": cameras})

    def report(self, seconds=10, blur=True, notes=()):
        """The paths written, by file name."""
        recording = self.site.recordings[0]
        name = self.site.id, recording.id
        if self.rig.cameras:
            self.rig.write(self.run.rig(*name))
            self.tracks.write(self.run.tracks(*name), *name)
        self.observations.write(self.run.observations(*name), *name)
        timeline = Timeline.open(recording, dict.fromkeys(recording.views, range(FRAMES)))
        settings = ReportSettings(overlay_seconds=seconds)
        paths = report_recording(self.run, self.site, recording, timeline, settings, blur=blur, notes=notes)
        return {path.rpartition("/")[2]: path for path in paths}


@pytest.fixture
def junction(tmp_path):
    """`cameras` gives each camera's changes by id. The pictures are black, or else `picture`."""

    def make(cameras=None, name="site", picture=None, pictured=range(FRAMES), root=None):
        cameras, run = cameras or {"top": {}}, RunDirectory.at(root or str(tmp_path / "run"))
        (folder := tmp_path / "frames").mkdir(exist_ok=True)
        for frame in pictured:
            image = PIL.Image.new("RGB", SIZE) if picture is None else PIL.Image.fromarray(picture)
            image.save(folder / f"00.{frame}.png")
        view = {"frames": str(folder), "time_format": "%S.%f"} if pictured else {"masks": "unread"}
        camera = {
            "image_size": SIZE,
            "intrinsics": [[200, 0, 160], [0, 200, 120], [0, 0, 1]],
            "world_to_camera": [[1, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 12], [0, 0, 0, 1]],
        }
        site = {
            "id": name,
            "region": {"x": (-20, 20), "y": (-10, 10)},
            "cameras": [camera | changes | {"id": key} for key, changes in cameras.items()],
            "recordings": [{"id": name, "fps": 10, "views": dict.fromkeys(cameras, view)}],
        }
        manifest, frame = Manifest.model_validate({"intersections": [site]}), np.arange(FRAMES)
        fixed = {"track_id": 7, "category": "car", "y": 1.0, "z": 0.75, "length": 4.0, "width": 2.0, "height": 1.5}
        fixed |= {"yaw": 0.0, "speed": 10.0, "views": len(cameras), "confidence": 1.0}
        tracks = Tracks(
            frame=frame, time=frame / 10, x=frame * 1.0, **{k: np.full(FRAMES, v) for k, v in fixed.items()}
        )
        seen = {"track_id": 7, "mask_id": 1, "category": "car", "x1": 20.0, "y1": 20.0, "x2": 100.0, "y2": 200.0}
        observations = Observations(
            frame=np.tile(frame, len(cameras)),
            camera=np.repeat(list(cameras), FRAMES),
            agreement=np.tile([0.2, 0.7, 0.8, 0.8, 0.9, 0.9], len(cameras)),
            **{key: np.full(FRAMES * len(cameras), value) for key, value in seen.items()},
        )
        # The segmenter loses this pedestrian for two frames.
        walker = np.zeros(SIZE[::-1], bool)
        walker[40:200, 20:100] = True
        for key in cameras:
            write_masks(run.masks(name, name, key), [Mask(k, 2, "pedestrian", encode(walker)) for k in (0, 1, 2, 5)])
        return Junction(run, manifest, Rig.of(manifest.intersections[0]), tracks, observations)

    return make
