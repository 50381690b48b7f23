// Canvas drawing. `pixelSize` is the length of one screen pixel in the context's current coordinates.

/** @import { Context2D, Point, Size } from "./types.js" */

import { requireValue } from "./assertions.js";

const LABEL_HEIGHT_PIXELS = 15;
const LABEL_PADDING_PIXELS = 4;

/** @param {HTMLCanvasElement} canvas */
export function getContext2D(canvas) {
  return requireValue(canvas.getContext("2d"), "a 2D canvas context");
}

/**
 * Sizes `canvas` to `container` in device pixels, and returns its cleared context in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {HTMLElement} container
 */
export function resetCanvas(canvas, container) {
  const width = Math.round(container.clientWidth * devicePixelRatio);
  const height = Math.round(container.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) {
    canvas.width = width;
    canvas.height = height;
  }
  const context = getContext2D(canvas);
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/**
 * @param {Context2D} context
 * @param {Size} size
 */
export function clipToImage(context, size) {
  const border = new Path2D();
  border.rect(0, 0, ...size);
  context.clip(border);
}

/** @param {(Point | null)[]} points A null breaks the line. */
export function createPolyline(points) {
  const path = new Path2D();
  for (const [index, point] of points.entries()) {
    if (!point) continue;
    if (points[index - 1]) path.lineTo(...point);
    else path.moveTo(...point);
  }
  return path;
}

/**
 * @param {number} pixelSize
 * @param {Point} center
 * @param {number} radius In screen pixels.
 */
export function createCircle(pixelSize, center, radius) {
  const path = new Path2D();
  path.arc(...center, radius * pixelSize, 0, 2 * Math.PI);
  return path;
}

/**
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {Path2D} path
 * @param {string} color
 * @param {number} width In screen pixels.
 * @param {number[]} dash In screen pixels.
 */
export function strokePath(context, pixelSize, path, color, width = 1.5, dash = []) {
  context.setLineDash(dash.map((length) => length * pixelSize));
  context.strokeStyle = color;
  context.lineWidth = width * pixelSize;
  context.stroke(path);
}

/**
 * Draws `text` on a dark background, at a screen size that does not depend on the zoom.
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {string} text
 * @param {Point} bottomLeft
 * @param {string} color
 */
export function drawLabel(context, pixelSize, text, bottomLeft, color = "white") {
  context.save();
  context.transform(pixelSize, 0, 0, pixelSize, ...bottomLeft);
  context.font = "600 11px system-ui, sans-serif";
  context.fillStyle = "#000b";
  const width = context.measureText(text).width + 2 * LABEL_PADDING_PIXELS;
  context.fillRect(0, -LABEL_HEIGHT_PIXELS, width, LABEL_HEIGHT_PIXELS);
  context.fillStyle = color;
  context.fillText(text, LABEL_PADDING_PIXELS, -LABEL_PADDING_PIXELS);
  context.restore();
}
