"""Renders one view's masks with the errors of a video segmenter, and records the view's ground truth."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco
from scipy.ndimage import gaussian_filter1d

from rise_ray.arrays import Bools, Floats, Ints
from rise_ray.formats.categories import Category
from rise_ray.formats.masks import Mask, Rle
from rise_ray.simulation.agents import AgentPoses
from rise_ray.simulation.mask_extraction import (
    BACKGROUND_LABEL,
    LABEL_OFFSET,
    MAX_EDGE_NOISE_PIXELS,
    STATIC_OBJECT_LABEL,
    extract_run_lengths,
    measure_visible_regions,
)
from rise_ray.simulation.rasterizer import DepthBuffer
from rise_ray.simulation.rig import MountedCamera
from rise_ray.simulation.settings import MaskErrorKind, SceneSettings
from rise_ray.simulation.world import SimulatedWorld


class _ErrorProcess(NamedTuple):
    events_per_second: float
    duration_range_seconds: tuple[float, float]


# Rates, probabilities and noise apply when `SceneSettings.faults` is 1, and scale linearly with it.
_ERROR_PROCESSES: dict[MaskErrorKind, _ErrorProcess] = {
    "gaps": _ErrorProcess(0.03, (0.1, 1.5)),
    "new_ids": _ErrorProcess(0.01, (0, 0)),
    "swaps": _ErrorProcess(0.01, (0, 0)),
    "merges": _ErrorProcess(0.02, (0.3, 2.0)),
    "splits": _ErrorProcess(0.015, (0.3, 2.0)),
    "phantoms": _ErrorProcess(0.15, (0.3, 5.0)),
    "floods": _ErrorProcess(0.015, (0.1, 0.4)),
}
_SHADOW_PROBABILITY = 0.15
_MISCLASSIFICATION_PROBABILITY = 0.05
_ID_LOSS_PROBABILITY = 0.5  # After an absence of more than `_ID_RETENTION_SECONDS`.
_EDGE_NOISE_STD_PIXELS = 0.8  # At `_REFERENCE_HEIGHT_PIXELS`. It is also the unit of a mask's growth.

_PER_MASK_ERRORS: tuple[MaskErrorKind, ...] = ("gaps", "new_ids", "swaps", "merges", "splits")  # The rest are per view.
_MIN_VISIBLE_AREA_PIXELS = 40
_MAX_ADJACENT_GAP_PIXELS = 2
_ID_RETENTION_SECONDS = 0.5
_REFERENCE_HEIGHT_PIXELS = 720
_EDGE_NOISE_SMOOTHING_PIXELS = 5.0
_GROWTH_BIAS_MEAN = 0.3
_GROWTH_BIAS_STD = 0.8
_GROWTH_JITTER_STD = 0.5
_SPLIT_FRACTION_RANGE = (0.3, 0.7)
_FALSE_POSITIVE_RADIUS_FRACTIONS: dict[MaskErrorKind, tuple[float, float]] = {
    # Ranges, relative to the image size.
    "phantoms": (0.015, 0.07),
    "floods": (0.5, 0.9),
}
_FALSE_POSITIVE_EXTENT_METRES = 20
_FALSE_POSITIVE_VERTEX_COUNT = 14
_CONFUSED_CATEGORIES: dict[Category, Category] = {
    "car": "truck", "truck": "car", "bus": "truck", "motorcycle": "bicycle", "bicycle": "motorcycle",
    "pedestrian": "bicycle",
}  # fmt: skip

_FrameMask = tuple[int, Category, Rle]
"""A mask's id, category and segmentation."""


@dataclass
class _InstanceState:
    """The segmenter's state for one agent. Times are in seconds."""

    mask_id: int
    category: Category
    includes_shadow: bool
    growth_bias: float
    """In standard deviations of the edge noise."""
    last_seen_time: float
    gap_end_time: float = -1.0
    merge_end_time: float = -1.0
    merge_target: int = -1
    """The index of the agent whose mask absorbs this one."""
    split_end_time: float = -1.0
    split_fraction: float = 0.5
    """Of the mask's width, from the left."""
    split_mask_id: int = -1
    """The id of the right part."""


@dataclass
class NoisySegmenter:
    """Within a frame, an agent's label is its row in the frame's poses, and its shadow's is `len(poses)` higher."""

    world: SimulatedWorld
    camera: MountedCamera
    rays: Floats
    """The result of `compute_pixel_rays` for `camera`."""
    settings: SceneSettings
    rng: np.random.Generator
    truth_rows: list[Ints] = field(default_factory=list)
    """One (visible agents, 11) array per frame, appended by `generate_masks`. The columns are the frame, the agent
    index, the mask id or -1, the visible box and the amodal box."""

    def __post_init__(self) -> None:
        calibration = self.camera.true_calibration
        width, height = calibration.image_size
        self._buffer = DepthBuffer(calibration, self.rays, np.full((width, height), BACKGROUND_LABEL))
        for mesh in self.world.static_objects.meshes:
            corners = self.world.layout.add_ground_height(mesh.corners)
            self._buffer.draw_blocks(corners, np.full((len(mesh), 6), STATIC_OBJECT_LABEL), np.zeros(len(mesh), int), 1)
        self._buffer.save_snapshot()
        self._id_counter = count(1)
        self._state_by_agent: dict[int, _InstanceState] = {}
        self._false_positives: list[tuple[float, _FrameMask]] = []
        """Each with its end time."""
        self._edge_noise_std = (
            _EDGE_NOISE_STD_PIXELS * self._get_error_scale("edges") * height / _REFERENCE_HEIGHT_PIXELS
        )
        # Each mask uses a random window of width + height values.
        noise = gaussian_filter1d(self.rng.normal(size=4 * (width + height)), _EDGE_NOISE_SMOOTHING_PIXELS)
        self._edge_noise = np.clip(
            noise / noise.std() * self._edge_noise_std, -MAX_EDGE_NOISE_PIXELS, MAX_EDGE_NOISE_PIXELS
        )
        self._per_mask_probabilities = np.array([self._get_frame_probability(kind) for kind in _PER_MASK_ERRORS])

    @property
    def occluder_mask(self) -> Bools:
        """(height, width): true where a static object is visible."""
        is_occluded: Bools = self._buffer.values.T == STATIC_OBJECT_LABEL
        return is_occluded

    def generate_masks(self) -> Iterator[Mask]:
        """Yield the masks of all frames, sorted by frame and id."""
        for frame, poses in enumerate(self.world.iter_frame_poses(self.camera)):
            time = float(self.world.frame_times[frame])
            masks = self._segment_agents(time, poses) + self._update_false_positives(time)
            yield from (Mask(frame, *mask) for mask in sorted(masks, key=lambda mask: mask[0]))
            self._buffer.restore_snapshot()

    def _segment_agents(self, time: float, poses: AgentPoses) -> list[_FrameMask]:
        """Return the masks of the agents in `poses`, and append the frame's ground truth to `truth_rows`."""
        agent_indices = poses.agent_index.tolist()
        amodal_boxes, shadow_boxes = self._render_labels(poses)
        areas, visible_boxes = measure_visible_regions(self._buffer.values, amodal_boxes)
        visible_rows = self.rng.permutation(np.flatnonzero(areas >= _MIN_VISIBLE_AREA_PIXELS)).tolist()
        state_by_row = {row: self._update_state(agent_indices[row], time) for row in visible_rows}
        error_samples = self.rng.random((len(visible_rows), len(_PER_MASK_ERRORS)))
        for index, error_index in np.argwhere(error_samples < self._per_mask_probabilities).tolist():
            row = visible_rows[index]
            adjacent_agents = [
                agent_indices[other_row]
                for other_row in visible_rows
                if other_row != row and _are_adjacent(visible_boxes[row], visible_boxes[other_row])
            ]
            self._inject_error(_PER_MASK_ERRORS[error_index], agent_indices[row], adjacent_agents, time)
        detected_states = {row: state for row, state in state_by_row.items() if time >= state.gap_end_time}
        mask_by_label, mask_boxes = _assign_labels(detected_states, agent_indices, visible_boxes, shadow_boxes, time)
        masks, mask_ids = self._extract_masks(detected_states, mask_by_label, mask_boxes, time)
        truth = np.column_stack([poses.frame, poses.agent_index, mask_ids, visible_boxes, amodal_boxes])
        self.truth_rows.append(truth[visible_rows])
        return masks

    def _render_labels(self, poses: AgentPoses) -> tuple[Ints, Ints]:
        """Draw the agents in `poses`, and the shadows in their masks. Returns the (rows, 4) amodal boxes of each."""
        corners, pose_rows, _ = self.world.transform_agent_meshes(poses)
        states = map(self._state_by_agent.get, poses.agent_index.tolist())
        includes_shadow = np.array([state is not None and state.includes_shadow for state in states])
        shadow_blocks = np.flatnonzero(includes_shadow[pose_rows])
        corners = np.concatenate([corners, self.world.project_shadows(corners[shadow_blocks])])
        labels = np.concatenate([pose_rows, pose_rows[shadow_blocks] + len(poses)])
        boxes = self._buffer.draw_blocks(
            self.world.layout.add_ground_height(corners), labels[:, None].repeat(6, 1), labels, 2 * len(poses)
        )
        return boxes[: len(poses)], boxes[len(poses) :]

    def _extract_masks(
        self, state_by_row: dict[int, _InstanceState], mask_by_label: Ints, mask_boxes: Ints, time: float
    ) -> tuple[list[_FrameMask], Ints]:
        """Extract the masks that `_assign_labels` defined. Also returns each row's first mask id, or -1."""
        width, height = self.camera.true_calibration.image_size
        row_count = len(mask_boxes)
        growth_jitters = self.rng.normal(0, _GROWTH_JITTER_STD, row_count)
        noise_offsets = self.rng.integers(3 * (width + height), size=row_count)
        first_mask_ids = np.full(row_count, -1)
        ids_and_categories = []
        uncompressed_rles = []
        for row, state in state_by_row.items():
            if mask_by_label[LABEL_OFFSET + row] != row:
                continue
            state.last_seen_time = time
            box = mask_boxes[row]
            split_x = round(box[0] + state.split_fraction * (box[2] - box[0])) if time < state.split_end_time else width
            parts = [(state.mask_id, (0, split_x))]
            if split_x < width:
                parts.append((state.split_mask_id, (split_x, width)))
            growth_pixels = (state.growth_bias + growth_jitters[row]) * self._edge_noise_std
            edge_noise = self._edge_noise[noise_offsets[row] :]
            for mask_id, column_range in parts:
                run_lengths = extract_run_lengths(
                    self._buffer.values, mask_by_label, row, box, column_range, growth_pixels, edge_noise
                )
                if len(run_lengths) > 1:
                    ids_and_categories.append((mask_id, state.category))
                    uncompressed_rles.append({"size": (height, width), "counts": run_lengths.tolist()})
                    if first_mask_ids[row] < 0:
                        first_mask_ids[row] = mask_id
        rles = self._encode_rles(uncompressed_rles)
        masks = [(mask_id, category, rle) for (mask_id, category), rle in zip(ids_and_categories, rles, strict=True)]
        return masks, first_mask_ids

    def _update_state(self, agent_index: int, time: float) -> _InstanceState:
        """Return the state of a visible agent. A new one is created at first, and sometimes after a long absence."""
        state = self._state_by_agent.get(agent_index)
        max_absence_seconds = _ID_RETENTION_SECONDS + 1 / self.settings.fps
        if state and time >= state.gap_end_time and time - state.last_seen_time > max_absence_seconds:
            state.last_seen_time = time
            if self.rng.random() < _ID_LOSS_PROBABILITY * self._get_error_scale("new_ids"):
                state = None
        return state or self._create_state(agent_index, time)

    def _create_state(self, agent_index: int, time: float) -> _InstanceState:
        category = self.world.agents[agent_index].agent_type.category
        if self.rng.random() < _MISCLASSIFICATION_PROBABILITY * self._get_error_scale("categories"):
            category = _CONFUSED_CATEGORIES[category]
        state = _InstanceState(
            mask_id=next(self._id_counter),
            category=category,
            includes_shadow=self.rng.random() < _SHADOW_PROBABILITY * self._get_error_scale("shadows"),
            growth_bias=self.rng.normal(_GROWTH_BIAS_MEAN, _GROWTH_BIAS_STD),
            last_seen_time=time,
        )
        self._state_by_agent[agent_index] = state
        return state

    def _inject_error(self, kind: MaskErrorKind, agent_index: int, adjacent_agents: list[int], time: float) -> None:
        """Start an error of `kind` at `time`. Merges and swaps involve the first of `adjacent_agents`, if any."""
        state = self._state_by_agent[agent_index]
        end_time = self._sample_end_time(kind, time)
        if kind == "gaps":
            state.gap_end_time = end_time
        elif kind == "new_ids":
            state.mask_id = next(self._id_counter)
        elif kind == "splits":
            state.split_end_time = end_time
            state.split_fraction = self.rng.uniform(*_SPLIT_FRACTION_RANGE)
            state.split_mask_id = next(self._id_counter)
        elif kind == "merges" and adjacent_agents:
            state.merge_end_time = end_time
            state.merge_target = adjacent_agents[0]
        elif kind == "swaps" and adjacent_agents:
            other = self._state_by_agent[adjacent_agents[0]]
            state.mask_id, other.mask_id = other.mask_id, state.mask_id
            state.category, other.category = other.category, state.category

    def _update_false_positives(self, time: float) -> list[_FrameMask]:
        """Start and end false positives, and return those that are active at `time`."""
        for kind, radius_range in _FALSE_POSITIVE_RADIUS_FRACTIONS.items():
            if self.rng.random() < self._get_frame_probability(kind):
                (rle,) = self._encode_rles([self._sample_polygon(radius_range).ravel().tolist()])
                self._false_positives.append((self._sample_end_time(kind, time), (next(self._id_counter), "car", rle)))
        self._false_positives = [(end_time, mask) for end_time, mask in self._false_positives if time < end_time]
        return [mask for _, mask in self._false_positives]

    def _sample_polygon(self, radius_range: tuple[float, float]) -> Floats:
        """Return (vertices, 2) pixels of an irregular ellipse on the road. `radius_range` is relative to the image."""
        calibration = self.camera.true_calibration
        image_size = np.array(calibration.image_size)
        ground_point = np.r_[self.rng.uniform(-_FALSE_POSITIVE_EXTENT_METRES, _FALSE_POSITIVE_EXTENT_METRES, 2), 0]
        projected_point, is_in_image = calibration.project(ground_point)
        centre = projected_point if is_in_image else image_size / 2
        angles = np.linspace(0, 2 * np.pi, _FALSE_POSITIVE_VERTEX_COUNT, endpoint=False)
        offsets = np.c_[np.cos(angles), np.sin(angles)] * self.rng.uniform(0.8, 1.1, (len(angles), 1))
        vertices: Floats = np.clip(centre + offsets * image_size * self.rng.uniform(*radius_range, 2), 0, image_size)
        return vertices

    def _encode_rles(self, segmentations: list[Any]) -> list[Rle]:
        """Compress `segmentations`, which are COCO polygons or uncompressed RLEs."""
        width, height = self.camera.true_calibration.image_size
        rles = coco.frPyObjects(segmentations, height, width) if segmentations else []
        return [Rle(size=(height, width), counts=rle["counts"].decode()) for rle in rles]

    def _get_error_scale(self, kind: MaskErrorKind) -> float:
        return self.settings.faults if kind in self.settings.fault_kinds else 0.0

    def _get_frame_probability(self, kind: MaskErrorKind) -> float:
        """Return the probability that an error of `kind` starts in one frame."""
        return _ERROR_PROCESSES[kind].events_per_second * self._get_error_scale(kind) / self.settings.fps

    def _sample_end_time(self, kind: MaskErrorKind, start_time: float) -> float:
        return start_time + float(self.rng.uniform(*_ERROR_PROCESSES[kind].duration_range_seconds))


def _assign_labels(
    state_by_row: dict[int, _InstanceState],
    agent_indices: list[int],
    visible_boxes: Ints,
    shadow_boxes: Ints,
    time: float,
) -> tuple[Ints, Ints]:
    """Assign each agent in `state_by_row`, with its shadow, to its own mask or to that of its merge target at `time`.

    A mask is identified by its agent's row. Returns the mask of each label or -1, at `label + LABEL_OFFSET`, and the
    (rows, 4) box of each mask.
    """
    row_count = len(agent_indices)
    row_by_agent = {agent_indices[row]: row for row in state_by_row}
    mask_by_label = np.full(2 * row_count + LABEL_OFFSET, -1)
    mask_boxes = visible_boxes.copy()
    for row, state in state_by_row.items():
        mask_row = row_by_agent.get(state.merge_target, row) if time < state.merge_end_time else row
        if mask_row != row and (
            time < state_by_row[mask_row].merge_end_time
            or not _are_adjacent(visible_boxes[row], visible_boxes[mask_row])
        ):
            mask_row = row
        mask_by_label[LABEL_OFFSET + row] = mask_row
        mask_by_label[LABEL_OFFSET + row_count + row] = mask_row
        if mask_row != row or state.includes_shadow:
            boxes = np.array([mask_boxes[mask_row], visible_boxes[row], shadow_boxes[row]])
            mask_boxes[mask_row] = *boxes[:, :2].min(0), *boxes[:, 2:].max(0)
    return mask_by_label, mask_boxes


def _are_adjacent(first_box: Ints, second_box: Ints) -> bool:
    return bool(
        (first_box[:2] <= second_box[2:] + _MAX_ADJACENT_GAP_PIXELS).all()
        and (second_box[:2] <= first_box[2:] + _MAX_ADJACENT_GAP_PIXELS).all()
    )
