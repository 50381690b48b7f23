"""Selects the frames that association uses."""

from typing import NamedTuple

import numpy as np

from rise_ray.arrays import Bools, Ints

STEP_SECONDS = 0.2  # more closely spaced frames add run time and no information
SAMPLE_SECONDS = 0.6


class FrameStrides(NamedTuple):
    step: int
    """Frames between association steps."""
    sample: int
    """Frames between signature samples: a multiple of `step`."""


def compute_strides(fps: float) -> FrameStrides:
    """Convert `STEP_SECONDS` and `SAMPLE_SECONDS` to whole numbers of frames at `fps`."""
    step_stride = max(1, int(round(STEP_SECONDS * fps, 6) + 0.25))  # rounds up from a fraction of 0.75
    return FrameStrides(step_stride, step_stride * max(1, round(SAMPLE_SECONDS * fps / step_stride)))


def find_nearest_frames_with_masks(has_masks: Bools, fps: float, stride: int) -> Ints:
    """For every `stride`th frame, return the nearest frame with masks within the same step, or else the frame itself.

    `has_masks` is (frames,) or (frames, views), and the result is (selected frames,) or (selected frames, views).
    A view whose frame rate is below `fps` may never have masks exactly on a step.
    """
    step_stride = compute_strides(fps).step
    nominal_frames = np.arange(0, len(has_masks), stride)
    offsets = sorted(range(-((step_stride - 1) // 2), step_stride // 2 + 1), key=abs)
    candidates = np.clip(nominal_frames[:, None] + offsets, 0, len(has_masks) - 1)
    first_with_masks = has_masks[candidates].argmax(1).reshape(len(nominal_frames), -1)
    frames: Ints = np.take_along_axis(candidates, first_with_masks, 1)
    return frames.reshape(len(nominal_frames), *has_masks.shape[1:])
