"""The question dataset's targets, on simulated junctions: right answers, full samples, no guessing, and speed.

`ratio` is the rate of the question stage over that of merely decoding and encoding its frames, on flat-shaded or on
grainy video, whichever is worse. It exits with 1 if a target is missed.
"""

import json
import math
import sys
import tempfile
import time
from collections import Counter, defaultdict
from itertools import cycle, product
from pathlib import Path

import av
import cv2
import numpy as np
from _questions import chosen, compare, is_right, open_footage, track, truth, uncalibrated

from rise_ray.formats.questions import OBSERVED_FRAMES
from rise_ray.qa.build import build_recording
from rise_ray.qa.dataset import write_dataset
from rise_ray.qa.footage import jpeg
from rise_ray.qa.moments import clip_frames
from rise_ray.qa.settings import QaSettings
from rise_ray.qa.splits import Sides
from rise_ray.scoring.answers.blind_baselines import TextOnlyBaseline
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from rise_ray.storage.run_directory import RunDirectory

FAULTY = [
    {"layout": "crossroads", "density": 1.5, "drift": 0.2},
    {"layout": "skewed", "lanes": 3, "mount": "masts", "density": 1.3, "drift": 0.2},
    {"layout": "tee", "cameras": 3, "lanes": 1, "density": 1.5, "drift": 0.2},
    {"layout": "wye", "cameras": 3, "drift": 1.0},
    {"layout": "crossroads", "mount": "fisheye", "lanes": 1, "drift": 0.5, "image_size": (1280, 960)},
    {"layout": "tee", "mount": "masts", "occluders": "unmarked", "drift": 0.2},
]
BLIND_TRAINING, BLIND_TEST = 8, 20  # junctions
GRAIN, BIT_RATE = 3.0, 6_000_000  # grey levels of sensor noise, and bits a second: those of a 1080p street camera
TARGETS = {
    "right": (0.98, 1),
    "worst_type_right": (0.95, 1),
    "share_of_allowed": (0.7, 1),
    "finished_share_of_allowed": (0.7, math.inf),
    "busy_sample_questions": (50, 60),
    "most_static_share": (0, 1 / 3),
    "blind_points": (-100, 5),
    "worst_type_blind_points": (-100, 10),
    "types_asked": (24, math.inf),
    "times_frames": (0, 1.5),
}


def scene(folder, name, **settings):
    settings = {"id": name, "video": False, "image_size": (1920, 1080), "reckless": 0.4} | settings
    return write_scene(SceneSettings(**settings), f"{folder}/{name}")


def accuracy(folder):
    """Over the questions that the dataset asks, from the product's tracks."""
    right, covered, clips, true_clips, flat = {}, [], [], [], []
    for index, settings in enumerate(FAULTY):
        true = truth(scene(folder, f"faulty-{index}", seed=500 + index, **settings))
        ours = track(true.footage)
        starts = [clip.start for clip in ours.mined()]
        pairs, allowed = compare(ours, true, starts)
        right |= {draft.id: is_right(draft, other) for draft, other in pairs}
        covered += [found for _, found in allowed]
        clips += ours.clips(starts)
        true_clips += true.in_region().clips(starts)
        flat += [is_right(*pair) for pair in compare(uncalibrated(ours), true, starts[:2])[0]]
    samples, by_type = chosen(clips), defaultdict(list)
    for question in (question for sample in samples for question in sample):
        by_type[question.type].append(right[question.id])
    allowed = Counter(question.type for sample in chosen(true_clips) for question in sample)
    for name in sorted(by_type.keys() | allowed.keys()):
        found = by_type.get(name, [])
        print(f"{name:20}{len(found):6} asked, {sum(found):6} right; true tracks would ask {allowed[name]}")
    busy = [sample for clip, sample in zip(clips, samples, strict=True) if clip.intersection == "faulty-0"]
    return {
        "asked": sum(map(len, samples)),
        "right": np.mean([verdict for found in by_type.values() for verdict in found]),
        "worst_type_right": min((np.mean(found), name) for name, found in by_type.items()),
        "share_of_allowed": np.mean(covered),
        # Type by type, so that more of one type does not make up for less of another.
        "finished_share_of_allowed": (Counter(q.type for s in samples for q in s) & allowed).total() / allowed.total(),
        "most_static_share": max(np.mean([q.scope == "static" for q in sample]) for sample in samples if sample),
        "right_uncalibrated": np.mean(flat),
        "busy_sample_questions": np.mean([len(sample) for sample in busy]),
        "busy_sample_static": np.mean([sum(q.scope == "static" for q in sample) for sample in busy]),
    }


def guessing(folder):
    """From true tracks, which spares the tracker's time and changes neither wording nor balance."""
    kinds = cycle(product((2, 1, 3), ("corners", "masts"), ("crossroads", "tee", "skewed", "wye")))
    clips = []
    for index, (lanes, mount, layout) in zip(range(BLIND_TRAINING + BLIND_TEST), kinds, strict=False):
        settings = {"lanes": (lanes + index) % 3 + 1, "mount": mount, "layout": layout, "cameras": 3, "faults": 0}
        true = truth(scene(folder, f"blind-{index}", seed=600 + index, image_size=(1280, 720), **settings)).in_region()
        clips.append(true.clips([clip.start for clip in true.mined()]))
    training, test = (
        [question for sample in chosen([clip for some in side for clip in some]) for question in sample]
        for side in (clips[:BLIND_TRAINING], clips[BLIND_TRAINING:])
    )
    guesser, leads = TextOnlyBaseline(training), defaultdict(list)
    for question in (question for question in test if question.format == "choice"):
        credit = question.credit | {question.answer: 1}
        leads[question.type].append(
            credit.get(guesser.predict_answer(question), 0) - sum(credit.values()) / len(question.options)
        )
    for name, found in sorted(leads.items()):
        print(f"{name:20}{len(found):6} guessed, {100 * np.mean(found):+.1f} points over chance")
    return {
        "blind_points": 100 * np.mean([lead for found in leads.values() for lead in found]),
        "worst_type_blind_points": max((100 * np.mean(found), name) for name, found in leads.items()),
        "types_asked": len(Counter(question.type for question in training + test)),
    }


def add_grain(path):
    """Flat-shaded video decodes several times faster than any camera's."""
    noise = np.random.default_rng(0).normal(0, GRAIN, (7, 1620, 1920)).astype(np.int16)
    with av.open(str(path)) as source, av.open(str(grainy := path.with_suffix(".grainy.mp4")), "w") as target:
        stream = target.add_stream("libx264", 10, {"preset": "superfast", "g": "20"}, width=1920, height=1080)
        stream.codec_context.bit_rate = BIT_RATE
        for index, frame in enumerate(source.decode(video=0)):
            planes = cv2.add(frame.to_ndarray(format="yuv420p"), noise[index % 7], dtype=cv2.CV_8U)
            target.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        target.mux(stream.encode())
    grainy.replace(path)


def cost(ours, manifest, folder, rounds):
    """The stage's CPU time, from tracks to shards, over that of decoding and encoding the frames that it keeps."""
    footage, settings, stage, frames = open_footage(manifest), QaSettings(), [], []
    for _ in range(rounds):
        run, start = tempfile.mkdtemp(dir=folder), time.process_time()
        part = build_recording(footage, ours.tracks, ours.observations, ours.rig, settings, f"{run}/part", run)
        write_dataset([f"{run}/part"], Sides(intersections={"speed": "train"}), settings, RunDirectory(run))
        stage.append(time.process_time() - start)
        used = [int(frame) for clip in part.moments for frame in clip_frames(clip.start, 10)[:OBSERVED_FRAMES]]
        start = time.process_time()
        for view in footage.timeline.views.values():
            for picture in view.pictures(used):
                jpeg(picture.image)
        frames.append(time.process_time() - start)
    print(f"{part.samples} samples: {min(stage):.2f} s, against {min(frames):.2f} s for their frames alone")
    return min(stage) / min(frames)


def speed(folder):
    manifest = scene(folder, "speed", seed=700, video=True, cameras=2, drift=0.2)
    ours = track(open_footage(manifest))
    flat = cost(ours, manifest, folder, 7)
    for path in list(Path(manifest).parent.glob("*.mp4")):
        add_grain(path)
    grainy = cost(ours, manifest, folder, 2)
    worse = max(flat, grainy)
    return {"times_frames_flat": flat, "times_frames_grainy": grainy, "times_frames": worse, "ratio": 1 / worse}


def missed(figures):
    """The worst type's figure comes with its name."""
    values = {name: value[0] if isinstance(value, tuple) else value for name, value in figures.items()}
    return [name for name, (low, high) in TARGETS.items() if name in values and not low <= values[name] <= high]


if __name__ == "__main__":
    cv2.setNumThreads(1)
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (accuracy, guessing, speed):
            if measure.__name__ in sys.argv or len(sys.argv) == 1:
                figures |= measure(scratch)
    print(json.dumps(figures | {"missed": missed(figures)}))
    sys.exit(bool(missed(figures)))
