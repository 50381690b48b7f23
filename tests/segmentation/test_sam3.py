"""SAM3 through transformers' real classes, with tiny random weights."""

import os
import pickle

import numpy as np
import pytest
import torch
from transformers import Sam3VideoModel, Sam3VideoProcessor

from rise_ray.formats.masks import Mask
from rise_ray.formats.runs import check_masks
from rise_ray.segmentation import sam3
from rise_ray.segmentation.sam3_detections import admit
from rise_ray.segmentation.sam3_session import BoundedSession
from rise_ray.segmentation.settings import SegmentationSettings
from rise_ray.segmentation.upright import Upright

RED = (220, 30, 30)
UNPRUNED = int(os.environ.get("SAM3_UNPRUNED_FRAMES", "100"))  # an unpruned session slows down with every frame
LONG = max(400, UNPRUNED)
POINTER_COUNT = (LONG - 80) // 16  # that a session gains between the two measurements of its size


def make_steady(model):
    """Random masks match no detection. With these thresholds all do, so objects last and are reconditioned."""
    model.assoc_iou_thresh = model.trk_assoc_iou_thresh = model.high_conf_thresh = model.high_iou_thresh = 0.0
    model.suppress_overlapping_based_on_recent_occlusion_threshold = 0.0
    model.config.hotstart_delay = model.hotstart_delay = 0


@pytest.fixture
def stock(tiny_sam3):
    model = Sam3VideoModel.from_pretrained(tiny_sam3)
    model.det_nms_thresh = model.fill_hole_area = 0  # or it would fetch a kernel from the hub
    return model, Sam3VideoProcessor.from_pretrained(tiny_sam3)


@pytest.fixture
def segmenter(tiny_sam3, device):
    labels = {"car": "car", "lorry": "truck", "person": "pedestrian"}
    segmenter = sam3.Sam3Segmenter(SegmentationSettings(sam3=tiny_sam3, min_score=0.01, labels=labels), device)
    make_steady(segmenter._model)
    return segmenter


@pytest.fixture
def moving(paint):
    return lambda count=6: (paint(frame, {RED: (8 * frame, 40, 8 * frame + 90, 120)}) for frame in range(count))


def video(count):
    return torch.randn(count, 3, 56, 56, generator=torch.Generator().manual_seed(0))


def held_bytes(session):
    """Of all that a session holds, with the whole storage of each tensor."""
    return len(pickle.dumps({key: value for key, value in vars(session).items() if key != "_model"}))


def test_memory_is_flat_and_masks_are_those_of_an_unpruned_session(stock):
    model, processor = stock
    make_steady(model)
    model.max_num_objects = 1
    frames = video(LONG)
    bounded, unpruned = BoundedSession(model, torch.device("cpu")), processor.init_video_session()
    for session in (bounded, unpruned):
        processor.add_text_prompt(session, "car")
    for index in range(UNPRUNED):
        unpruned.add_new_frame(frames[index].clone(), index)
    expected, sizes = model.propagate_in_video_iterator(unpruned), {}
    for index, pixels in enumerate(frames):
        masks = bounded.step(pixels).obj_id_to_mask
        assert masks.keys() == {0}
        if index < UNPRUNED:
            assert torch.equal(masks[0], next(expected).obj_id_to_mask[0])
        if index in (LONG - 1, LONG - 1 - 16 * POINTER_COUNT):
            sizes[index] = held_bytes(bounded)
    # All that grows is one pointer of 128 numbers for each 16 frames, which the model reads for ever.
    early, late = sizes.values()
    print(f"bytes held: {sizes}, and {held_bytes(unpruned)} unpruned after {UNPRUNED} frames")
    assert late - early < POINTER_COUNT * 1024
    assert late < held_bytes(unpruned) / 20


def test_objects_that_come_and_go_leave_nothing_behind_and_keep_their_own_masks(stock):
    model, processor = stock
    model.new_det_thresh, model.max_num_objects, model.hotstart_unmatch_thresh = 0.0, 4, 2
    model.assoc_iou_thresh = model.trk_assoc_iou_thresh = 1.1  # nothing matches, so every object is soon a phantom
    model.suppress_overlapping_based_on_recent_occlusion_threshold = 0.0
    session, propagate, followed = BoundedSession(model, torch.device("cpu")), model.run_tracker_propagation, {}

    def note(**arguments):
        masks, scores = propagate(**arguments)
        followed.update(zip(session.obj_ids, masks.clone(), strict=True))
        return masks, scores

    model.run_tracker_propagation = note
    processor.add_text_prompt(session, "car")
    removed, sizes = set(), []
    for pixels in video(48):
        followed.clear()
        output = session.step(pixels)
        removed |= output.removed_obj_ids
        assert all(torch.equal(output.obj_id_to_mask[number][0], mask) for number, mask in followed.items())
        sizes.append(held_bytes(session))
    assert len(removed) > 40
    assert max(sizes[24:]) < 1.01 * max(sizes[:24])


def test_all_prompts_share_a_session_and_ids_last(segmenter, flat_region, moving):
    masks = segmenter.segment(flat_region, moving, 5)
    check_masks(masks, (320, 160), "masks")
    assert {mask.frame for mask in masks} == set(range(6))
    assert len({(mask.id, mask.category) for mask in masks}) == len({mask.id for mask in masks}) < len(masks)
    assert segmenter._model.dtype == (torch.bfloat16 if segmenter._model.device.type == "cuda" else torch.float32)


def test_a_still_road_is_looked_at_every_five_seconds(segmenter, flat_region, paint):
    calls = []
    segmenter._model.register_forward_hook(lambda *_: calls.append(1))
    masks = segmenter.segment(flat_region, lambda: (paint(frame, {}) for frame in range(60)), 5)
    assert len(calls) == 3
    assert {mask.frame for mask in masks} == set(range(60))


def test_objects_that_are_too_small_never_enter_the_session(segmenter, flat_region, moving):
    calls = []
    segmenter._settings = segmenter._settings.model_copy(update={"min_size": 1000})
    segmenter._model.tracker_model.register_forward_hook(lambda *_: calls.append(1))
    assert segmenter.segment(flat_region, moving, 5) == calls == []


def test_a_window_that_runs_out_of_memory_is_repeated_with_its_state_on_the_cpu(
    segmenter, flat_region, moving, monkeypatch
):
    # With an index, even a CPU differs from the plain "cpu" of the second attempt.
    home = torch.device(segmenter._model.device.type, 0)
    monkeypatch.setattr(Sam3VideoModel, "device", home)
    expected, step, sessions = segmenter.segment(flat_region, moving, 5), BoundedSession.step, []

    def failing(self, pixels):
        if self not in sessions:
            sessions.append(self)
        if len(sessions) == 1 and self.steps == 3:
            raise torch.OutOfMemoryError
        return step(self, pixels)

    monkeypatch.setattr(BoundedSession, "step", failing)
    assert segmenter.segment(flat_region, moving, 5) == expected
    assert [session._memory_device for session in sessions] == [home, torch.device("cpu")]
    places = [s.output_dict_per_obj[0]["cond_frame_outputs"][0]["maskmem_features"].device.type for s in sessions]
    assert places == [home.type, "cpu"]


def test_a_session_moves_memories_to_the_device_that_it_is_given(stock):
    model, processor = stock
    make_steady(model)
    session = BoundedSession(model, torch.device("meta"))  # the one other device that every machine has
    processor.add_text_prompt(session, "car")
    session.step(video(1)[0])
    output = session.output_dict_per_obj[0]["cond_frame_outputs"][0]
    places = {key: tensor.device.type for key, tensor in output.items()}
    assert places == {"object_pointer": "cpu", "maskmem_features": "meta", "maskmem_pos_enc": "meta"}


def test_counts_of_frames_follow_the_frame_rate(segmenter, flat_region):
    model = segmenter._model
    model.config.hotstart_dup_thresh = 1
    for fps, period, duplicates in ((5, 5, 1), (60, 32, 2), (15, 8, 1), (30, 16, 1)):
        segmenter.segment(flat_region, list, fps)
        assert (model.recondition_every_nth_frame, model.hotstart_dup_thresh) == (period, duplicates)
        assert model.hotstart_delay == 0


def test_an_object_that_has_gone_leaves_the_session(segmenter, flat_region):
    window = sam3._Window(segmenter._model, segmenter._model.device, Upright(flat_region), segmenter._settings)
    segmenter._processor.add_text_prompt(window, ["car"])
    window._upright.usable = lambda *_: True
    first, *others = video(3)
    window.look(first, 0.0)
    window._upright.usable = lambda *_: False
    window.look(others[0], 4.0)
    assert window.obj_ids
    window.look(others[1], 6.0)
    assert not window.obj_ids


def test_phantoms_are_dropped_and_an_object_in_two_panels_gets_one_id(stock, flat_region):
    window = sam3._Window(stock[0], torch.device("cpu"), Upright(flat_region), SegmentationSettings())
    window._phantoms, window._twins = {7}, {(9, 4)}
    for number, votes in {4: {"car": 2}, 7: {"car": 1}, 9: {"truck": 3}}.items():
        window._votes[number].update(votes)
    frames = {frame: [Mask(0, n, "car", n) for n in numbers] for frame, numbers in enumerate([[4, 7], [9, 4], [9]])}
    assert window.settle(frames) == [Mask(0, 1, "truck", 4), Mask(1, 1, "truck", 9), Mask(2, 1, "truck", 9)]


def test_a_vehicle_is_admitted_once_whatever_the_prompts_that_find_it(flat_region):
    def found(*rows):
        masks = -torch.ones(len(rows), 32, 32)
        for mask, (_, left, right) in zip(masks, rows, strict=True):
            mask[10:12, left:right] = 1
        return {"bbox": torch.zeros(len(rows), 4), "mask": masks, "scores": torch.tensor([row[0] for row in rows])}

    cars, trucks = found((0.8, 0, 8), (0.75, 10, 14), (0.9, 20, 21), (0.6, 24, 30)), found((0.9, 0, 9))
    prompts = {0: cars, 1: trucks, 2: found((0.9, 2, 4))}
    admitted = admit(prompts, ["car", "truck", "pedestrian"], Upright(flat_region), 14, 0.7, 0.1)
    assert admitted.categories == ["car", "truck", "pedestrian"]
    assert {prompt: len(part["scores"]) for prompt, part in admitted.found.items()} == {0: 2, 2: 1}


def test_holes_are_filled_and_specks_removed_but_a_small_object_stays():
    logits, expected = -np.ones((20, 20), np.float32), np.zeros((20, 20), bool)
    logits[15, 15] = 1
    assert (sam3._tidy(logits, 16) > 0).sum() == 1
    logits[2:10, 2:10] = expected[2:10, 2:10] = 1
    logits[5, 5] = -1
    assert np.array_equal(sam3._tidy(logits, 16) > 0, expected)
