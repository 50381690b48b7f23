"""The constant-velocity baseline for future boxes. Its input is the tracker's boxes in the observed frames."""

import numpy as np

from rise_ray.arrays import Floats, groups
from rise_ray.formats.codecs import ReadBox
from rise_ray.formats.questions import CLIP_RATE, FUTURE_KEY_FRAMES, GRID, OBSERVED_FRAMES, Box, Clip
from rise_ray.formats.tracks import Observations
from rise_ray.scoring.answers.box_matching import compute_iou, is_box_match

_BoxHistory = dict[int, ReadBox]
"""One track's boxes in grid units, by clip frame in ascending order."""


def predict_constant_velocity(
    clip: Clip, observations: Observations, fps: float, image_size: tuple[int, int]
) -> dict[str, list[ReadBox]]:
    """Return the answer to each `future_boxes` question of `clip`, by question id.

    `observations` and `fps` are those of the clip's recording. `image_size` is its camera's (width, height) in pixels.
    """
    frames = [round((clip.start + clip_frame / CLIP_RATE) * fps) for clip_frame in range(OBSERVED_FRAMES)]
    clip_observations = observations[np.isin(observations.frame, frames)]
    clip_observations = clip_observations[clip_observations.camera == clip.camera]
    boxes = clip_observations.boxes() * GRID / np.tile(image_size, 2)
    clip_frames = np.searchsorted(frames, clip_observations.frame)
    histories = [
        {
            clip_frame: _compute_enclosing_box(boxes[track_rows[indices]])
            for clip_frame, indices in groups(clip_frames[track_rows]).items()
        }
        for track_rows in groups(clip_observations.track_id).values()
    ]
    return {
        question.id: _extrapolate_boxes(_find_history(question.refs[0], histories))
        for question in clip.questions
        if question.format == "future_boxes" and question.refs
    }


def _compute_enclosing_box(boxes: Floats) -> ReadBox:
    left, top = boxes[:, :2].min(0).tolist()
    right, bottom = boxes[:, 2:].max(0).tolist()
    return left, top, right, bottom


def _find_history(reference_box: Box, histories: list[_BoxHistory]) -> _BoxHistory:
    """Return the history that best matches `reference_box` in frame 0, or a history of that box alone if none does."""
    matches = [history for history in histories if 0 in history and is_box_match(reference_box, history[0])]
    return max(matches, key=lambda history: compute_iou(reference_box, history[0]), default={0: reference_box})


def _extrapolate_boxes(history: _BoxHistory) -> list[ReadBox]:
    """Translate the last box of `history` at its centre's least-squares velocity, and clip it to the image."""
    clip_frames = np.array(list(history))
    boxes = np.array(list(history.values()), float)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    velocity = np.polyfit(clip_frames, centres, 1)[0] if len(clip_frames) > 1 else np.zeros(2)
    future_boxes = boxes[-1] + np.outer(np.subtract(FUTURE_KEY_FRAMES, clip_frames[-1]), np.tile(velocity, 2))
    return [tuple(box) for box in future_boxes.clip(0, GRID).tolist()]
