"""The part of the footage that a pilot runs on."""

import math

from rise_ray.recordings.manifest import Manifest

PILOT_SECONDS = 6.0  # of each intersection: a 4 s clip, with room to lie on the lattice of clips


def sample_manifest(manifest: Manifest) -> Manifest:
    """Return the start of each intersection's first recording."""
    intersections = []
    for intersection in manifest.intersections:
        recording = intersection.recordings[0]
        end = min(recording.start + PILOT_SECONDS, recording.end or math.inf)
        intersections.append(
            intersection.model_copy(update={"recordings": [recording.model_copy(update={"end": end})]})
        )
    return manifest.model_copy(update={"intersections": intersections})
