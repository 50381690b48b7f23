"""Prints the tables of docs/figures.md: what each addition to the paper is worth, and varied simulated scenes.

usage: _ablation.py [SCENE_FOLDER...]
"""

import sys
import tempfile
from unittest.mock import patch

import numpy as np
from _scenes import figures, scene_folders, simulate, tracked

from rise_ray.formats.rigs import Rig

WITHOUT = {
    "Nothing": ("association.window_association._ITERATION_COUNT", 3),
    "Rig refinement": ("recording.refine_rig", lambda site, *_: Rig.of(site)),
    "Growing tracks into the past and future": ("association.window_association.extend_track", lambda track, *_: track),
    "Joining the pieces of one road user": (
        "association.window_association.merge_tracklets",
        lambda tracks, *_: list(tracks),
    ),
    "Dropping tracks that do not earn their cost": (
        "association.window_association.prune_tracks",
        lambda tracks, *_: list(tracks),
    ),
    "The cost of vanishing in plain sight": ("association.merge_and_prune.compute_birth_death_cost", lambda *_: 0),
    "One-sided edges at occlusions": (
        "features.silhouettes._compute_edge_reliability",
        lambda *given: np.ones(given[4].shape[::2], "f4"),
    ),
    "Births from one view": ("association.window_association.generate_single_view_seeds", lambda *_: []),
    "View-local ids in the assignment": ("association.mask_assignment._TRACK_SWITCH_COST_SECONDS", 0.0),
    "Choosing the kind by size and votes": (
        "association.window_association._select_shape_class",
        lambda track, *_: track,
    ),
}
VARIED = {
    "2 cameras": {"cameras": 2},
    "3 cameras, T junction, 1080p": {"cameras": 3, "layout": "tee", "image_size": (1920, 1080)},
    "4 cameras": {},
    "4 fisheye cameras": {"mount": "fisheye", "image_size": (1280, 1280)},
    "4 masts, unmarked occluders, 1440p": {"mount": "masts", "occluders": "unmarked", "image_size": (2560, 1440)},
    "4 cameras, Y junction, drifted": {"layout": "wye", "drift": 1, "slope": 0.02},
    "4 cameras, three times the mask faults": {"faults": 3},
    "6 cameras, skewed, long queues": {"cameras": 6, "layout": "skewed", "lanes": 3, "density": 2},
    "8 cameras, one knocked by 5 degrees": {"cameras": 8, "knocked": 5},
}


def show(title, rows):
    names = list(next(iter(rows.values())))
    print("|", " | ".join([title, *names]), "|\n" + "|---" * (len(names) + 1) + "|")
    for label, row in rows.items():
        cells = ("" if row[name] is None else f"{row[name]:.{2 if name == 'xy_m' else 1}f}" for name in names)
        print("|", " | ".join([label, *cells]), "|")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folders, means = scene_folders(sys.argv[1:], scratch), {}
        for label, (name, replacement) in WITHOUT.items():
            with patch(f"rise_ray.tracking.{name}", replacement):
                rows = [figures(folder, tracked(folder).tracks) for folder in folders]
            means[label] = {name: np.mean([row[name] for row in rows]) for name in rows[0]}
        show("Without", means)
        show("Scene", {f.name: figures(f, tracked(f).tracks) for f in simulate(VARIED, scratch, drift=0.2)})


if __name__ == "__main__":
    main()
