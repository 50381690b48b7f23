"""One frame's labelled voxels, from above: what the tracker's own look-up finds under the masks."""

from collections.abc import Mapping

import numpy as np

from rise_ray.arrays import Floats, Ints, groups
from rise_ray.formats.rigs import Rig
from rise_ray.formats.runs import Runs
from rise_ray.recordings.manifest import Intersection
from rise_ray.tracking.features.voxel_bounds import LAYER_HEIGHTS_METRES
from rise_ray.tracking.features.voxels import BACKGROUND, VoxelGrid
from rise_ray.tracking.local_frame import LocalRig

NO_TRACK = -1


class Voxels:
    def __init__(self, intersection: Intersection, rig: Rig, step: float) -> None:
        site = LocalRig.from_rig(intersection, rig)
        self._grid, self._origin = VoxelGrid.from_rig(site, step), site.origin[:2]
        self._projections = dict(zip(rig.cameras, self._grid.project_to_views(site), strict=True))

    def labelled(self, views: Mapping[str, tuple[Runs, Ints]]) -> dict[int, Floats]:
        """By track, the places (columns, 2) of its voxels. `views` gives each view's masks, and their tracks.

        A voxel is a track's where its masks cover it in two views or more, and over twice as many as show the
        road there. It has `NO_TRACK` where masks that have none do so.
        """
        names = [name for name in views if name in self._projections]
        if len(names) < 2:
            return {}
        # Labels below 0 are a voxel's states, so tracks are counted from 1, after NO_TRACK.
        labels = np.array(
            [self._projections[n].label_voxels(*views[n][0], views[n][1].astype(np.int32) + 1) for n in names]
        )
        voxels = np.flatnonzero((labels >= 0).sum(0, dtype=np.uint8) >= 2)
        labels = labels[:, voxels]
        votes = ((labels[:, None] == labels) & (labels >= 0)).sum(0)
        support, winner = votes.max(0), labels[votes.argmax(0), np.arange(len(voxels))]
        # A view in which the segmenter missed a road user altogether says nothing of its shape.
        witnesses = np.array([np.isin(winner - 1, [NO_TRACK, *views[name][1]]) for name in names])
        kept = np.flatnonzero((support >= 2) & (support > 2 * ((labels == BACKGROUND) & witnesses).sum(0)))
        kept = kept[np.unique(voxels[kept] // len(LAYER_HEIGHTS_METRES), return_index=True)[1]]
        places = self._grid.get_positions(voxels[kept]) + self._origin
        return {label - 1: places[rows] for label, rows in groups(winner[kept]).items()}
