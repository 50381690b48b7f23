"""`t_iou` and `c_ade`: the mean IoU, and the mean distance between centres, at the three future key frames."""

from math import dist, hypot
from statistics import fmean

from rise_ray.formats.codecs import ReadBox
from rise_ray.formats.questions import GRID, FutureBoxesQuestion
from rise_ray.scoring.answers.box_matching import MetricRatios, compute_iou


def score_future_boxes(question: FutureBoxesQuestion, boxes: list[ReadBox] | None) -> MetricRatios:
    """Score the predicted `boxes`, one per key frame.

    None is an unparsed response, whose error is each true centre's distance to the farthest image corner.
    """
    true_centres = [_compute_centre(box) for box in question.answer]
    if boxes is None:
        corner_distances = [hypot(max(x, GRID - x), max(y, GRID - y)) for x, y in true_centres]
        return {"t_iou": (0, 1), "c_ade": (fmean(corner_distances), 1)}
    ious = map(compute_iou, question.answer, boxes, strict=True)
    distances = map(dist, true_centres, map(_compute_centre, boxes), strict=True)
    return {"t_iou": (fmean(ious), 1), "c_ade": (fmean(distances), 1)}


def _compute_centre(box: ReadBox) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
