"""Kernels that extract boxes and RLE masks from a label image, (width, height).

A non-negative label identifies an agent or its shadow. The negative labels are defined here.
"""

import numpy as np

from rise_ray.arrays import Floats, Ints
from rise_ray.jit import jit_kernel

BACKGROUND_LABEL = -1
STATIC_OBJECT_LABEL = -2
LABEL_OFFSET = 2
"""Added to a label to make it a non-negative index."""
MAX_EDGE_NOISE_PIXELS = 3


@jit_kernel
def measure_visible_regions(labels: Ints, amodal_boxes: Ints) -> tuple[Ints, Ints]:
    """Return the pixel count (n,) and tight box (n, 4) of each label from 0 to n - 1 in `labels`.

    Label `i` is searched for only inside `amodal_boxes[i]`, which is (x1, y1, x2, y2).
    """
    areas = np.zeros(len(amodal_boxes), np.int64)
    visible_boxes = np.zeros_like(amodal_boxes)
    for label in range(len(amodal_boxes)):
        left, top = labels.shape
        right = 0
        bottom = 0
        start_y = amodal_boxes[label, 1]
        stop_y = amodal_boxes[label, 3]
        for x in range(amodal_boxes[label, 0], amodal_boxes[label, 2]):
            pixel_count = 0
            for y in range(np.uint64(start_y), np.uint64(stop_y)):
                pixel_count += labels[x, y] == label
            if pixel_count:
                areas[label] += pixel_count
                left = min(left, x)
                right = x + 1
                column_top = start_y
                while column_top < top and labels[x, column_top] != label:
                    column_top += 1
                column_bottom = stop_y
                while column_bottom > bottom and labels[x, column_bottom - 1] != label:
                    column_bottom -= 1
                top = min(top, column_top)
                bottom = max(bottom, column_bottom)
        visible_boxes[label, 0] = left
        visible_boxes[label, 1] = top
        visible_boxes[label, 2] = right
        visible_boxes[label, 3] = bottom
    return areas, visible_boxes


@jit_kernel
def extract_run_lengths(
    labels: Ints,
    mask_by_label: Ints,
    mask_index: int,
    box: Ints,
    column_range: tuple[int, int],
    growth_pixels: float,
    edge_noise: Floats,
) -> Ints:
    """Return the COCO run lengths of one mask, with a perturbed boundary.

    Args:
        labels: the label image, (width, height).
        mask_by_label: the mask index of each label, at `label + LABEL_OFFSET`.
        mask_index: the mask to extract.
        box: (x1, y1, x2, y2) that contains the unperturbed mask.
        column_range: the half-open range of x to which the mask is cropped.
        growth_pixels: the mask is scaled so that each side of `box` moves outwards by this much.
        edge_noise: at least width + height shifts in pixels: one for each column, then one for each row.
    """
    width, height = labels.shape
    padding = int(abs(growth_pixels)) + MAX_EDGE_NOISE_PIXELS
    left = max(box[0] - padding, column_range[0], 0)
    right = min(box[2] + padding, column_range[1], width)
    top = max(box[1] - padding, 0)
    bottom = min(box[3] + padding, height)
    centre_x = (box[0] + box[2] - 1) / 2
    centre_y = (box[1] + box[3] - 1) / 2
    scale_x = (box[2] - box[0]) / max(box[2] - box[0] + 2 * growth_pixels, 1.0)
    scale_y = (box[3] - box[1]) / max(box[3] - box[1] + 2 * growth_pixels, 1.0)
    source_rows = np.empty(bottom - top, np.int64)
    x_shifts = np.empty(bottom - top, np.int64)
    for y in range(top, bottom):
        source_rows[y - top] = round(centre_y + (y - centre_y) * scale_y)
        x_shifts[y - top] = round(edge_noise[width + y])
    run_lengths = np.empty(max(right - left, 0) * (bottom - top + 1) + 2, np.int64)
    run_count = 0
    run_start = 0
    is_foreground = False
    for x in range(left, right):
        source_column = round(centre_x + (x - centre_x) * scale_x)
        y_shift = round(edge_noise[x])
        for row in range(bottom - top):
            source_x = min(max(source_column + x_shifts[row], 0), width - 1)
            source_y = min(max(source_rows[row] + y_shift, 0), height - 1)
            label = labels[np.uint64(source_x), np.uint64(source_y)]
            if (mask_by_label[np.uint64(label + LABEL_OFFSET)] == mask_index) != is_foreground:
                run_end = x * height + top + row
                run_lengths[run_count] = run_end - run_start
                run_start = run_end
                run_count += 1
                is_foreground = not is_foreground
        # A foreground run continues into the next column only if the region spans the image's height.
        if is_foreground and (bottom - top < height or x == right - 1):
            run_end = x * height + bottom
            run_lengths[run_count] = run_end - run_start
            run_start = run_end
            run_count += 1
            is_foreground = False
    run_lengths[run_count] = width * height - run_start
    return run_lengths[: run_count + 1]
