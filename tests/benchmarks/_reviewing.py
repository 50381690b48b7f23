"""How many track edits outlive tracking again with other settings, and how early the queue shows wrong boxes.

Every track gets one anchor on the whole of it and one on a frame. The truth says whether each finds its own road user.
"""

import json
import sys
import tempfile
from collections import Counter
from dataclasses import replace

import numpy as np
from _scenes import scene_folders, tracked

from rise_ray.editing.tracks.anchors import NotFound, check_extent, find, make_anchor
from rise_ray.editing.tracks.cameras import Cameras
from rise_ray.editing.tracks.roster import Roster
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.windows import WindowSettings
from rise_ray.review.tracks.doubts import doubts
from rise_ray.scoring.tracks.cuboid_reader import read_cuboids
from rise_ray.scoring.tracks.matching import MIN_MATCH_SIMILARITY
from rise_ray.scoring.tracks.similarity import compute_footprint_ious
from rise_ray.tracking.settings import TrackingSettings

OTHER = {"settings": TrackingSettings(voxel=0.6), "windows": WindowSettings(seconds=12)}
NEAR = 0.2  # IoU of footprints from which a cuboid is on a road user


def followed(track, truth):
    """By frame, the road user that it lies on."""
    pairs = compute_footprint_ious(*(replace(rows, category=np.full(len(rows), "")) for rows in (truth, track.base)))
    pairs = pairs[np.argsort(pairs.similarity)]
    pairs = pairs[pairs.similarity > NEAR]
    return dict(zip(truth.frame[pairs.truth_index].tolist(), truth.track_id[pairs.truth_index].tolist(), strict=True))


def fate(track, before, after, truth, near):
    try:
        anchor = make_anchor(before.cameras, track, before.everyone(), near)
        found = find(after.cameras, anchor, after.everyone())
        if near is None:
            check_extent(after.cameras, anchor, found)
    except NotFound:
        return "listed"
    old, new = followed(track, truth), followed(found, truth)
    frames = old.keys() & new.keys() & set(track.frames if near is None else [near])
    return "misplaced" if any(old[frame] != new[frame] for frame in frames) else "applied"


def wrong_boxes(track, truth, region):
    rows = track.base
    inside = (rows.x > region.x[0]) & (rows.x < region.x[1]) & (rows.y > region.y[0]) & (rows.y < region.y[1])
    pairs = compute_footprint_ious(truth, rows[inside])
    return int(inside.sum()) - len(set(pairs.predicted_index[pairs.similarity >= MIN_MATCH_SIMILARITY]))


def main():
    fates, wrong = {"whole_track": Counter(), "one_frame": Counter()}, Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in scene_folders(sys.argv[1:], scratch):
            site, recording = next(iter(read_manifest(f"{folder}/manifest.yaml").recordings()))
            (truth,) = read_cuboids(f"{folder}/truth.parquet").values()
            results = tracked(folder), tracked(folder, **OTHER)
            before, after = (Roster.of(Cameras.of(site, recording, r.rig), r.tracks, r.observations) for r in results)
            for track in before.everyone():
                fates["whole_track"][fate(track, before, after, truth, None)] += 1
                fates["one_frame"][fate(track, before, after, truth, track.frames[len(track.frames) // 2])] += 1
            queue = doubts(list(before.everyone()), site.region, range(truth.frame.max() + 1), recording.fps)
            counts = [wrong_boxes(before.get(name), truth, site.region) for name in queue]
            wrong.update(all=sum(counts), in_first_fifth_of_queue=sum(counts[: len(counts) // 5]))
    print(json.dumps({"edits": fates, "wrong_boxes": wrong}))


if __name__ == "__main__":
    main()
