"""The tracking result of one window, and its .npz file."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.storage import files

# Array names in the file. Existing run directories depend on them.
_OWNED_FRAMES_KEY = "owned"
_WARNINGS_KEY = "notes"


@dataclass(frozen=True)
class WindowResult:
    """Its track ids, like a segmenter's mask ids, are valid within this window only."""

    owned_frames: range
    """The frames that this window contributes to the recording. `tracks` also covers the overlap with neighbours."""
    tracks: Tracks
    observations: Observations
    warnings: list[str]

    def remap_mask_ids(self, id_maps: Mapping[str, Mapping[int, int]]) -> Self:
        """Return a copy with recording-wide mask ids.

        `id_maps[camera_id]` maps this window's mask ids to the recording's. Other cameras keep their ids.
        """
        observations = self.observations
        mask_ids = [
            id_maps[camera_id][mask_id] if camera_id in id_maps else mask_id
            for camera_id, mask_id in zip(observations.camera.tolist(), observations.mask_id.tolist(), strict=True)
        ]
        return replace(self, observations=replace(observations, mask_id=np.array(mask_ids, np.int64)))

    def write_npz(self, path: str) -> None:
        arrays = {f"tracks.{name}": column for name, column in self.tracks.columns().items()}
        arrays |= {f"observations.{name}": column for name, column in self.observations.columns().items()}
        arrays[_OWNED_FRAMES_KEY] = np.array([self.owned_frames.start, self.owned_frames.stop])
        arrays[_WARNINGS_KEY] = np.array(self.warnings, np.str_)
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays)
        files.write_bytes(path, buffer.getvalue())

    @classmethod
    def read_npz(cls, path: str) -> Self:
        with np.load(io.BytesIO(files.read_bytes(path))) as arrays:
            tracks = Tracks(**{name: arrays[f"tracks.{name}"] for name in Tracks.empty().columns()})
            observations = Observations(
                **{name: arrays[f"observations.{name}"] for name in Observations.empty().columns()}
            )
            return cls(range(*arrays[_OWNED_FRAMES_KEY]), tracks, observations, arrays[_WARNINGS_KEY].tolist())
