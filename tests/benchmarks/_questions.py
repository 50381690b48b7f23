"""Questions from a scene's tracks and from its truth, without pictures, and how the two compare."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from rise_ray.formats.questions import Clip
from rise_ray.formats.rigs import Rig, RigCamera
from rise_ray.formats.shards import sample_key
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa import mining
from rise_ray.qa.agreement import agree
from rise_ray.qa.balance import Offers, choose
from rise_ray.qa.catalogue import question_types
from rise_ray.qa.drafts import drafts, questions, shortlist
from rise_ray.qa.events import find_events
from rise_ray.qa.footage import Footage
from rise_ray.qa.geometry import iou
from rise_ray.qa.moments import Caution, MomentReader
from rise_ray.qa.road import Road
from rise_ray.qa.scenes import SceneReader
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.signals import SignalStates
from rise_ray.qa.views import View
from rise_ray.recordings.manifest import read_manifest
from rise_ray.recordings.timeline import Timeline
from rise_ray.tracking.recording import track_recording
from rise_ray.tracking.tracks_2d import build_2d_tracks

TYPES = question_types(QaSettings())


@dataclass(frozen=True)
class Tracked:
    footage: Footage
    tracks: Tracks
    observations: Observations
    rig: Rig | None
    masks: dict
    """By camera and frame."""
    true_rig: bool = False

    def scenes(self, starts, scale=1.0):
        site, recording = self.footage.intersection, self.footage.recording
        road = Road.of(site)
        moments = MomentReader(self.tracks, recording.fps, road, SignalStates(recording), Caution(scale))
        views = [View(site, camera, self.rig, road) for camera in site.cameras]
        for view in views if self.true_rig else ():
            view.slip = 0.0
        readers = [SceneReader(view, self.observations, self.masks.get(view.camera.id, {})) for view in views]
        return (reader.read(moment) for moment in map(moments.read, starts) for reader in readers)

    def drafts(self, starts, scale=1.0):
        """All that each sample allows, by camera and start."""
        ids, found = (self.footage.intersection.id, self.footage.recording.id), {}
        for scene in self.scenes(starts, scale):
            place = scene.view.camera.id, scene.moment.start
            found[place] = list(drafts(scene, TYPES, sample_key(*ids, *place)))
        return found

    def mined(self, most=100):
        site, recording = self.footage.intersection, self.footage.recording
        events = find_events(self.tracks, recording.fps, site.region, Road.of(site), SignalStates(recording))
        return mining.mine(mining.lattice(self.footage.timeline), events, self.observations, recording.fps, most, ())

    def clips(self, starts):
        """What `build_recording` offers the dataset."""
        ids = {"intersection": self.footage.intersection.id, "recording": self.footage.recording.id}
        return [
            Clip(**ids, camera=camera, start=start, questions=questions(shortlist(found)))
            for (camera, start), found in self.drafts(starts).items()
        ]

    def in_region(self):
        """As a faultless tracker would give them: the truth reaches beyond the region."""
        (west, east), (south, north), t = (
            self.footage.intersection.region.x,
            self.footage.intersection.region.y,
            self.tracks,
        )
        return replace(self, tracks=t[(west < t.x) & (t.x < east) & (south < t.y) & (t.y < north)])


def open_footage(manifest, frames=None):
    site = read_manifest(str(manifest)).intersections[0]
    recording = site.recordings[0]
    timeline = Timeline.open(recording, dict.fromkeys(recording.views, frames))
    return Footage(site, recording, timeline, {camera: view.masks for camera, view in recording.views.items()})


def truth(manifest):
    folder = Path(manifest).parent
    tracks = Tracks.read(str(folder / "truth.parquet"))
    footage = open_footage(manifest, range(tracks.frame.max() + 1))
    cameras = {name: RigCamera(**true) for name, true in json.loads((folder / "truth_rig.json").read_text()).items()}
    rig = Rig(cameras=cameras, ground=Rig.of(footage.intersection).ground)
    return Tracked(footage, tracks, Observations.read(str(folder / "truth_observations.parquet")), rig, {}, True)


def track(footage):
    """By the product's tracker, from the faulty masks."""
    masks = {camera: footage.masks(camera, footage.timeline.frames) for camera in footage.mask_files}
    found = track_recording(footage.intersection, footage.recording, {c: chain(*m.values()) for c, m in masks.items()})
    return Tracked(footage, found.tracks, found.observations, found.rig, masks)


def uncalibrated(tracked):
    """The same masks, as if no camera had a calibration."""
    seen = [Observations.empty()]
    for camera, masks in tracked.masks.items():
        seen.append(build_2d_tracks(camera, chain(*masks.values()), first_id=1_000_000 * len(seen)))
    return replace(tracked, tracks=Tracks.empty(), observations=Observations.concat(seen), rig=None)


def twin(draft, others):
    """The draft of the same type about the same things, with its answer in `draft`'s order of refs."""
    if not others or not draft.refs:
        return others[0] if others else None
    refs, theirs = np.array(draft.refs), np.array([other.refs for other in others])
    either = draft.type.format == "choice" and len(refs) == 2
    overlaps = np.stack([iou(ordered, theirs).min(1) for ordered in ((refs, refs[::-1]) if either else (refs,))])
    if draft.type.format in ("boxes", "interactions") or draft.type.name in ("stop_lines", "traffic_density"):
        overlaps *= (theirs[:, -1] == refs[-1]).all(1)  # search areas overlap, and must be the very same
    swapped, best = np.unravel_index(overlaps.argmax(), overlaps.shape)
    if overlaps[swapped, best] < 0.5:
        return None
    other, options = others[best], draft.type.options
    return other._replace(answer=options[1 - options.index(other.answer)]) if swapped and "{0}" in options[0] else other


def _by_type(found):
    sorted_out = defaultdict(list)
    for draft in found:
        sorted_out[draft.type.name].append(draft)
    return sorted_out


def compare(ours, true, starts):
    """Each question that `ours` offers with the one that true tracks give it, under no margins, or None if they cannot
    pose it. Then each question that true tracks offer under the product's margins, and whether `ours` can ask it."""
    asked, exact, allowed = ours.drafts(starts), true.drafts(starts, 0), true.in_region().drafts(starts)
    pairs, covered = [], []
    for place, found in asked.items():
        found_by_type, exact_by_type = _by_type(found), _by_type(exact[place])
        pairs += [(draft, twin(draft, exact_by_type[draft.type.name])) for draft in shortlist(found)]
        covered += [(d, twin(d, found_by_type[d.type.name]) is not None) for d in shortlist(allowed[place])]
    return pairs, covered


def is_right(draft, true):
    if true is None or draft.type.format == "text":
        return true is not None and draft.answer == true.answer
    return agree(draft.type.format, draft.answer, true.answer)


def chosen(clips, per_sample=60):
    """The questions that the dataset would ask of these clips."""
    records = (clip.model_dump(mode="json") for clip in clips)
    asked = iter(choose(Offers.of(records, {kind.name for kind in TYPES if kind.fixed}), per_sample))
    return [[question for question in clip.questions if next(asked)] for clip in clips]
