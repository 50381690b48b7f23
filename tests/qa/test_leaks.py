"""Nothing after frame 4 reaches what a model sees, and the product's tracks give the truth's answers."""

from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rise_ray.formats.masks import read_masks, write_masks
from rise_ray.formats.priors import SignalLog
from rise_ray.formats.questions import ANSWER_FIELDS, GRID
from rise_ray.formats.shards import read_split
from rise_ray.qa.drafts import shortlist
from rise_ray.qa.geometry import centres
from rise_ray.qa.views import AREAS
from rise_ray.recordings.manifest import View
from rise_ray.recordings.timeline import Timeline
from rise_ray.simulation.scene import write_scene
from rise_ray.simulation.settings import SceneSettings
from tests.benchmarks._questions import compare, is_right, track, truth
from tests.qa.offered import offered_clips
from tests.qa.stage import ask, drive, scene_of, tracks_of

LAST_SEEN = 4  # of the clip that starts at 0, at 5 frames a second


def _another_future(scene, seed, folder):
    """Other paths, boxes, masks, pictures and signals. With seed 0, everything is as it was."""
    rng, tracks, seen, recording = (
        np.random.default_rng(seed),
        scene.tracks,
        scene.observations,
        scene.footage.recording,
    )

    def shaken(table, names, size):
        after = np.maximum(table.frame - LAST_SEEN, 0) * bool(seed)
        rates = rng.normal(0, size, (len(names), scene.tracks.track_id.max() + 999))[:, table.track_id]
        return replace(table, **{n: getattr(table, n) + rate * after for n, rate in zip(names, rates, strict=True)})

    tracks, seen = shaken(shaken(tracks, ("x", "y", "speed"), 0.4), ("yaw",), 0.05), shaken(seen, ("x2", "y2"), 0.5)
    lost = rng.choice(tracks.track_id, 3 * bool(seed))
    tracks, seen = (rows[~np.isin(rows.track_id, lost) | (rows.frame <= LAST_SEEN)] for rows in (tracks, seen))
    log = SignalLog.read(recording.signals)
    times = np.array([-1, 0.9, 2, 9])
    states = {g: np.r_[log.at(g, np.zeros(1)), rng.choice(["red", "green"], 3)] for g in log.states}
    SignalLog(times, states).write(str(folder / "log.csv"))

    camera = "cam0"
    masks = [m for m in read_masks(scene.footage.mask_files[camera]) if m.frame <= LAST_SEEN or not seed]
    write_masks(str(folder / "masks.jsonl"), masks)
    for picture in scene.footage.timeline.views[camera].pictures(range(20)):
        image = np.roll(picture.image, seed * (picture.frame > LAST_SEEN), 1)
        PIL.Image.fromarray(image).save(folder / f"{picture.frame // 5:02}.{picture.frame % 5 * 2}.bmp")
    views = {camera: View(frames=str(folder), time_format="%S.%f")}
    recording = recording.model_copy(update={"views": views, "signals": str(folder / "log.csv")})
    changes = {"timeline": Timeline.open(recording), "mask_files": {camera: str(folder / "masks.jsonl")}}
    return replace(
        scene, footage=replace(scene.footage, recording=recording, **changes), tracks=tracks, observations=seen
    )


def _version(scene, build, seed, folder, **settings):
    """The pictures, and the questions by what they are about. That is not their id, which changes with their refs."""
    build(_another_future(scene, seed, folder), folder / "part", **settings)
    (sample,), (clip,) = read_split(str(folder / "part"), "train"), offered_clips(str(folder / "part"))
    first = scene.observations[(scene.observations.frame == 0) & (scene.observations.camera == "cam0")]
    boxes = first.boxes() * np.tile(GRID / np.array(scene.footage.intersection.cameras[0].image_size), 2)

    def tracks(ref):
        """Those that are centred in a search area, or else the one whose box it is in frame 0."""
        if (ref == AREAS).all(1).any():
            return frozenset(first.track_id[((ref[:2] < centres(boxes)) & (centres(boxes) < ref[2:])).all(1)].tolist())
        errors = np.abs(boxes - ref).max(1)
        assert errors.min() <= 0.51, "a ref is not from frame 0"
        return int(first.track_id[errors.argmin()])

    static = [question for question in clip.questions if question.scope == "static"]
    dynamic = {(q.type, frozenset(map(tracks, q.refs))): q for q in clip.questions if q.scope == "dynamic"}
    return sample.images, static, dynamic


def _changed_answers(one, other):
    (images, static, dynamic), (other_images, other_static, other_dynamic) = one, other
    assert other_images == images
    assert other_static == static
    both = [(dynamic[key], other_dynamic[key]) for key in dynamic.keys() & other_dynamic.keys()]
    for a, b in both:
        assert a.model_dump(exclude=ANSWER_FIELDS) == b.model_dump(exclude=ANSWER_FIELDS), "the future shows"
    return sum(a.answer != b.answer for a, b in both)


def test_the_future_changes_answers_and_nothing_else(filmed, build, tmp_path):
    scene = next(iter(filmed.values()))
    original = _version(scene, build, 0, tmp_path)

    @settings(max_examples=8)
    @given(st.integers(1, 500))
    def check(seed):
        assert _changed_answers(original, _version(scene, build, seed, tmp_path)) >= 3

    check()


LEAKY = """
from rise_ray.qa.declaration import Fact, question_type
from rise_ray.qa.geometry import as_box

@question_type(scope="dynamic", format="text", wordings=("{{0}}?",))
def leaky(scene):
    moved = [s for s in scene.sightings if s.clear[9]]
    for one, other in zip(moved, moved[1:]):
        yield Fact({refs}, str(one.ref))

TYPES = [leaky]
"""


@pytest.mark.parametrize(
    ("name", "refs"),
    [
        ("later_box", "[as_box(one.boxes[9])]"),
        ("later_order", "[s.ref for s in sorted((one, other), key=lambda s: s.boxes[9, 2] % 1)]"),
    ],
)
def test_that_check_finds_a_leak(filmed, build, tmp_path, monkeypatch, name, refs):
    (tmp_path / f"{name}.py").write_text(LEAKY.format(refs=refs))
    monkeypatch.syspath_prepend(tmp_path)
    (folder := tmp_path / "frames").mkdir()
    scene, only = next(iter(filmed.values())), {"plugins": [name], "types": ["leaky"]}
    with pytest.raises(AssertionError, match=r"not from frame 0|the future shows"):
        _changed_answers(*(_version(scene, build, seed, folder, **only) for seed in (0, 1)))


def test_an_interactions_area_does_not_follow_its_answer():
    def areas(drift):
        parked = drive(10, 16), drive(17, 16)
        scene = scene_of(tracks_of(drive(-8, -5.25, 0, 8), drive(0, -1.75, 0, 8, drift=drift), *parked))
        found = shortlist(ask(scene, "interacting_pairs"))
        return {draft.refs for draft in found}, any(draft.answer for draft in found)

    (apart, meet_apart), (merging, meet_merging) = areas(0), areas(-1.2)
    assert (meet_apart, meet_merging) == (False, True)
    assert apart == merging


def test_faulty_masks_give_the_true_tracks_answers(tmp_path):
    true = truth(write_scene(SceneSettings(seed=9, seconds=12, video=False, drift=0.2), str(tmp_path)))
    ours = track(true.footage)
    pairs, allowed = compare(ours, true, [clip.start for clip in ours.mined()])
    assert len(pairs) > 500
    assert np.mean([is_right(*pair) for pair in pairs]) >= 0.98
    assert np.mean([found for _, found in allowed]) >= 0.7
