"""One recording's part of the dataset: mine its clips, keep their pictures, and ask the Oracles."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched, groupby
from typing import NamedTuple

import numpy as np

from rise_ray.chat import Chat, Request
from rise_ray.formats import masks as mask_format
from rise_ray.formats.questions import CLIP_FRAMES, FUTURE_KEY_FRAMES, OBSERVED_FRAMES, Clip
from rise_ray.formats.rigs import Rig
from rise_ray.formats.shards import Index, Sample, sample_key, write_shard
from rise_ray.formats.tracks import Observations, Tracks
from rise_ray.qa import mining
from rise_ray.qa.catalogue import question_types
from rise_ray.qa.costs import ORACLE_SIDE
from rise_ray.qa.drafts import Draft, drafts, questions, shortlist
from rise_ray.qa.events import find_events, last_crossings
from rise_ray.qa.footage import Footage, FrameMasks, jpeg
from rise_ray.qa.model_miner import rate_summaries
from rise_ray.qa.model_oracle import Consultation, Flag
from rise_ray.qa.moments import Caution, MomentReader, clip_frames
from rise_ray.qa.parts import Offering, Part, write_offerings
from rise_ray.qa.road import Road
from rise_ray.qa.scenes import Scene, SceneReader
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.signals import SignalStates
from rise_ray.qa.views import View

VERSION = 3
_SAMPLES_A_FILE = 32
_GLANCES = (-0.4, 0.0, 0.4)  # seconds around a crossing: something may pass before the head just then
_LOOKS = 2  # crossings for each clip of the budget: at its default, about one for each red phase of four approaches


class OracleError(Exception):
    """A model failed to answer. Its other replies are cached, so a second run repeats only the failed calls."""


class _Drafted(NamedTuple):
    scene: Scene
    offered: list[Draft]
    every: list[Draft]


def build_recording(
    footage: Footage,
    tracks: Tracks,
    observations: Observations,
    rig: Rig | None,
    settings: QaSettings,
    folder: str,
    cache: str,
    keep: Sequence[float] = (),
) -> Part:
    """Writes the part into `folder`. `cache` holds models' replies, and `keep` the starts of reviewed clips."""
    site, recording = footage.intersection, footage.recording
    road, signals, types = Road.of(site), SignalStates(recording), question_types(settings)
    views = [View(site, camera, rig, road) for camera in footage.cameras]
    _look_at_crossings(footage, tracks, views, road, signals, _LOOKS * mining.budget(footage.timeline, settings))
    clips = _mine(footage, tracks, observations, road, signals, settings, cache, keep)
    album = _Album(footage, signals, [clip.start for clip in clips])
    album.write(views, folder)

    moments = MomentReader(tracks, recording.fps, road, signals, Caution())
    readers = {view.camera.id: SceneReader(view, observations, album.masks[view.camera.id]) for view in views}
    scenes = (
        readers[camera].read(moment)
        for moment in map(moments.read, album.starts)
        for camera in readers
        if (camera, moment.start) in album.taken
    )
    found = (
        (scene, list(drafts(scene, types, album.key(scene.view.camera.id, scene.moment.start)))) for scene in scenes
    )
    drafted: Iterator[_Drafted] = (_Drafted(scene, shortlist(every), every) for scene, every in found)
    flags: list[Flag] = []
    if settings.oracle:
        drafted = _consult(Chat(settings.oracle, cache), footage, list(drafted), settings, flags)
    counts = write_offerings(folder, (album.offering(one, settings.answers == "geometry") for one in drafted))
    notes = [] if clips else ["no view has the pictures of a whole clip, which takes 4 s: there are no questions"]
    notes += [
        f"{camera}: {count} clips are left out, as its imported masks lack a frame, which could not be blurred"
        for camera, count in album.unmasked.items()
    ]
    first, last = footage.timeline.frames.start / recording.fps, footage.timeline.frames.stop / recording.fps
    if (log := signals.log) and not (log.times[0] < last and first < log.times[-1]):
        notes.append(
            f"its signal log runs from {log.times[0]:g} to {log.times[-1]:g} s and its footage from {first:g} to "
            f"{last:g} s, so no signal's state is known: set signals_offset"
        )
    part = Part(
        intersection=site.id,
        recording=recording.id,
        layout=road.layout or "",
        blurred=footage.blur,
        moments=clips,
        samples=len(counts),
        questions=sum(counts),
        flags=flags,
        notes=notes,
    )
    part.write(folder)
    return part


def _look_at_crossings(
    footage: Footage, tracks: Tracks, views: Sequence[View], road: Road, signals: SignalStates, most: int
) -> None:
    """Reads the signals that no log gives as vehicles cross their lines, so that mining finds who runs a red light."""
    shown, fps = {group for view in views for group in signals.needs(view)}, footage.timeline.fps
    if not (shown and (region := footage.intersection.region)):
        return
    looks = [(group, time) for group, time in last_crossings(tracks, fps, region, road) if group in shown][:most]
    for view in views:
        unread = [time for group, time in looks if group in signals.needs(view) and not signals(group, np.r_[time])[0]]
        if frames := sorted({max(round((time + shift) * fps), 0) for time in unread for shift in _GLANCES}):
            masks = footage.masks(view.camera.id, frames)
            for picture in footage.pictures(view.camera.id, frames, masks):
                signals.look(view, picture.frame, picture.image, masks.get(picture.frame, ()))


def _mine(
    footage: Footage,
    tracks: Tracks,
    observations: Observations,
    road: Road,
    signals: SignalStates,
    settings: QaSettings,
    cache: str,
    keep: Sequence[float],
) -> list[mining.MinedClip]:
    timeline, region = footage.timeline, footage.intersection.region
    starts = mining.candidates(timeline, [camera.id for camera in footage.cameras])
    events = find_events(tracks, timeline.fps, region, road, signals) if region else []
    if settings.miner and len(starts):
        rated, failures = rate_summaries(Chat(settings.miner, cache), footage, starts)
        _refuse(failures)
        events = sorted(events + rated)
    return mining.mine(starts, events, observations, timeline.fps, mining.budget(timeline, settings), keep)


@dataclass
class _Album:
    """The observed frames of the chosen clips. Each view is decoded once, and its signals are read on the way."""

    footage: Footage
    signals: SignalStates
    starts: list[float]
    masks: dict[str, FrameMasks] = field(default_factory=dict)
    taken: set[tuple[str, float]] = field(default_factory=set)
    """The camera and start of each clip whose observed frames are all there."""
    unmasked: Counter[str] = field(default_factory=Counter)
    """By camera: the clips with an observed frame that its masks may not cover."""

    def key(self, camera: str, start: float) -> str:
        return sample_key(self.footage.intersection.id, self.footage.recording.id, camera, start)

    def clip(self, camera: str, start: float) -> Clip:
        site, recording = self.footage.intersection.id, self.footage.recording.id
        return Clip(intersection=site, recording=recording, camera=camera, start=start, questions=[])

    def offering(self, drafted: _Drafted, geometry_answers: bool) -> Offering:
        view, moment, sightings = drafted.scene.view, drafted.scene.moment, drafted.scene.sightings
        clip = self.clip(view.camera.id, moment.start).model_copy(update={"questions": questions(drafted.offered)})
        masks = self.masks[view.camera.id].get(int(moment.frames[0]))
        boxes = mask_format.boxes(masks) * np.tile(view.to_grid, 2) if masks else np.empty((0, 4))
        spares = [(draft.type.name, draft.refs, draft.answer if geometry_answers else None) for draft in drafted.every]
        return Offering(clip, boxes, np.array([sighting.boxes for sighting in sightings]), spares)

    def write(self, views: Sequence[View], folder: str) -> None:
        samples, shards = (sample for view in views for sample in self._samples(view)), []
        for some in batched(samples, _SAMPLES_A_FILE, strict=False):
            shards.append(write_shard(folder, "train", some))
        Index(shards=shards).write(folder)

    def _samples(self, view: View) -> Iterator[Sample]:
        camera, reads_signals = view.camera.id, self.signals.needs(view)
        clips = {start: clip_frames(start, self.footage.timeline.fps).tolist() for start in self.starts}
        used = [*range(OBSERVED_FRAMES), *(FUTURE_KEY_FRAMES if reads_signals else ())]
        wanted = sorted({frames[index] for frames in clips.values() for index in used})
        masks = self.masks[camera] = self.footage.masks(camera, wanted)
        observed = {frame for frames in clips.values() for frame in frames[:OBSERVED_FRAMES]}
        ending = {frames[OBSERVED_FRAMES - 1]: start for start, frames in clips.items()}
        recent: deque[tuple[int, bytes]] = deque(maxlen=OBSERVED_FRAMES)
        for picture in self.footage.pictures(camera, wanted, masks):
            if reads_signals:
                self.signals.look(view, picture.frame, picture.image, masks.get(picture.frame, ()))
            if picture.frame in observed:
                recent.append((picture.frame, jpeg(picture.image)))
            start = ending.get(picture.frame)
            if start is not None and [frame for frame, _ in recent] == clips[start][:OBSERVED_FRAMES]:
                if not self.footage.covers(camera, masks, clips[start][:OBSERVED_FRAMES]):
                    self.unmasked[camera] += 1
                    continue
                self.taken.add((camera, start))
                yield Sample(self.key(camera, start), [image for _, image in recent], self.clip(camera, start))


def _consult(
    chat: Chat, footage: Footage, drafted: Sequence[_Drafted], settings: QaSettings, flags: list[Flag]
) -> Iterator[_Drafted]:
    """Adds the disagreements to `flags`. The model is not asked about a sample that lacks one of its 20 pictures."""
    failures, trust_model = [], settings.answers == "model"
    by_camera = sorted(drafted, key=lambda one: one.scene.view.camera.id)
    for camera, group in groupby(by_camera, lambda one: one.scene.view.camera.id):
        some = list(group)
        calls = {one.scene: Consultation(one.scene, one.offered) for one in some if one.offered}
        asked: list[Scene] = []
        replies = list(chat.ask_all(_requests(footage, camera, calls, asked)))
        failures += [
            f"the Oracle's call for {camera} at {scene.moment.start:g} s: {reply.failure}"
            for scene, reply in zip(asked, replies, strict=True)
            if reply.failure
        ]
        texts = {scene: reply.text for scene, reply in zip(asked, replies, strict=True)}
        for one in some:
            call = calls.get(one.scene)
            settled, disagreements = call.settle(texts.get(one.scene, ""), trust_model) if call else ([], [])
            flags += disagreements
            yield one._replace(offered=settled)
    _refuse(failures)


def _requests(
    footage: Footage, camera: str, calls: Mapping[Scene, Consultation], asked: list[Scene]
) -> Iterator[Request]:
    masks = footage.masks(camera, (frame for scene in calls for frame in scene.moment.frames.tolist()))
    for scene, call in calls.items():
        frames = scene.moment.frames.tolist()
        pictures = footage.pictures(camera, frames, masks) if footage.covers(camera, masks, frames) else ()
        if len(images := [jpeg(picture.image, ORACLE_SIDE) for picture in pictures]) == CLIP_FRAMES:
            asked.append(scene)
            yield call.request(images)


def _refuse(failures: Sequence[str]) -> None:
    if failures:
        raise OracleError(f"{len(failures)} calls failed: run again to repeat only those. The first was {failures[0]}")
