// Hit testing, dragging and nudging of points, for the Priors and Calibration pages.

/** @import { DragHandler, Point } from "../types.js" */
/** @import { ImageViewer } from "../viewer.js" */

import { getDistance, scalePoint, subtractPoints } from "../geometry.js";

export const HIT_RADIUS_PIXELS = 9;
const DRAG_THRESHOLD_PIXELS = 3;
/** @type {Record<string, Point>} */
const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHIFT_NUDGE_PIXELS = 5;
export const ARROW_KEYS = Object.keys(ARROW_DIRECTIONS);
export const SHIFT_ARROW_KEYS = ARROW_KEYS.map((key) => `Shift+${key}`);

/**
 * @param {string} key One of ARROW_KEYS or SHIFT_ARROW_KEYS.
 * @param {number} stepPixels The step without Shift, in image pixels.
 */
export function getNudgeOffset(key, stepPixels) {
  const direction = ARROW_DIRECTIONS[key.replace("Shift+", "")];
  return scalePoint(direction, key.startsWith("Shift+") ? SHIFT_NUDGE_PIXELS : stepPixels);
}

/**
 * Returns the candidate nearest to `point`, if it is within HIT_RADIUS_PIXELS on screen.
 * @template {{pixel: Point}} Candidate
 * @param {ImageViewer} viewer
 * @param {Point} point
 * @param {Candidate[]} candidates
 */
export function findNearestHit(viewer, point, candidates) {
  const hits = candidates.filter(({ pixel }) => getDistance(pixel, point) * viewer.scale < HIT_RADIUS_PIXELS);
  return hits.sort((a, b) => getDistance(a.pixel, point) - getDistance(b.pixel, point)).at(0);
}

/**
 * @param {ImageViewer} viewer
 * @param {Point} start
 * @param {(offset: Point) => unknown} onDrag
 * @param {(offset: Point | null) => unknown} onDrop `offset` is null if the drag threshold was never exceeded.
 * @returns {DragHandler}
 */
export function createDragHandler(viewer, start, onDrag, onDrop) {
  let hasMoved = false;
  return {
    onMove(point) {
      hasMoved ||= getDistance(point, start) * viewer.scale > DRAG_THRESHOLD_PIXELS;
      if (hasMoved) onDrag(subtractPoints(point, start));
    },
    onRelease: (point) => onDrop(hasMoved ? subtractPoints(point, start) : null),
  };
}
