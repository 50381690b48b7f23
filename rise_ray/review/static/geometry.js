// Arithmetic on 2D points.

/** @import { Point, Size } from "./types.js" */

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
export function clampValue(value, min, max) {
  return Math.min(Math.max(value, min), max);
}

/**
 * @param {Point} point
 * @param {(value: number, axis: number) => number} transform
 * @returns {Point}
 */
export function mapPoint([x, y], transform) {
  return [transform(x, 0), transform(y, 1)];
}

/**
 * @param {Point} a
 * @param {Point} b
 * @returns {Point}
 */
export function addPoints(a, b) {
  return [a[0] + b[0], a[1] + b[1]];
}

/**
 * @param {Point} a
 * @param {Point} b
 * @returns {Point}
 */
export function subtractPoints(a, b) {
  return [a[0] - b[0], a[1] - b[1]];
}

/**
 * @param {Point} point
 * @param {number} factor
 */
export function scalePoint(point, factor) {
  return mapPoint(point, (value) => value * factor);
}

/**
 * @param {Point} a
 * @param {Point} b
 */
export function getMidpoint(a, b) {
  return scalePoint(addPoints(a, b), 0.5);
}

/**
 * @param {Point} a
 * @param {Point} b
 */
export function getDistance(a, b) {
  return Math.hypot(...subtractPoints(a, b));
}

/**
 * Rounds `point` to two decimals.
 * @param {Point} point
 */
export function roundPoint(point) {
  return mapPoint(point, (value) => Math.round(value * 100) / 100);
}

/**
 * Clamps `point` to an image of `size`.
 * @param {Point} point
 * @param {Size} size
 */
export function clampPoint(point, size) {
  return mapPoint(point, (value, axis) => clampValue(value, 0, size[axis]));
}

/**
 * Whether `point` lies in an image of `size`, border included.
 * @param {Point} point
 * @param {Size} size
 */
export function isInsideImage(point, size) {
  return point.every((value, axis) => value >= 0 && value <= size[axis]);
}
