// Shapes in one camera's pixels: projection, hit testing and drawing.

/** @import { Context2D, Point, Size } from "../types.js" */
/** @import { CameraView, Polyline, PriorShape, PriorsState, ProjectedShape, VertexIndex } from "./types.js" */

import { isDefined, requireValue } from "../assertions.js";
import { createCircle, createPolyline, drawLabel, strokePath } from "../canvas.js";
import { addPoints, getDistance } from "../geometry.js";
import { HIT_RADIUS_PIXELS } from "../intersection/point-editing.js";
import { describeShape, getShapeColor, SHAPE_KINDS } from "./shape-kinds.js";

const LABEL_MARGIN_PIXELS = 20;
const LABEL_OFFSET_PIXELS = 9;
/** Hexadecimal alpha suffixes of colors. */
const ALPHA = {
  selectedFill: "48",
  occluderFill: "55",
  defaultFill: "1c",
  overriddenOutline: "66",
  occluderMask: "66",
};
const hitTestContext = createOffscreenContext(1, 1);

/**
 * @param {number} width
 * @param {number} height
 */
function createOffscreenContext(width, height) {
  return requireValue(new OffscreenCanvas(width, height).getContext("2d"), "a 2D canvas context");
}

/**
 * Returns the shapes that are visible in `cameraId`.
 * @param {PriorsState} state
 * @param {string} cameraId
 */
export function getProjectedShapes({ shapes, views }, cameraId) {
  return Object.entries(shapes).flatMap(
    ([key, shape]) => getProjectedShape(key, shape, views[cameraId], cameraId) ?? [],
  );
}

/**
 * @param {string} key
 * @param {PriorShape} shape
 * @param {CameraView} view
 * @param {string} cameraId
 * @returns {ProjectedShape | undefined}
 */
export function getProjectedShape(key, shape, view, cameraId) {
  if (shape.camera === cameraId)
    return { key, shape, handles: shape.lines, outline: buildOutline(shape.kind, shape.lines) };
  const projection = view.figures[key];
  const isOverridden = view.own.includes(shape.head ? "signal_region" : shape.kind);
  return projection && { key, shape, ...projection, isOverridden };
}

/**
 * @param {string} kind
 * @param {Polyline[]} lines
 * @returns {Polyline}
 */
export function buildOutline(kind, [firstLine, secondLine = []]) {
  if (kind === "stop_line") return firstLine;
  if (kind !== "signal_region") return [...firstLine, ...secondLine.toReversed(), firstLine[0]];
  const [[x1, y1], [x2, y2]] = firstLine.filter(isDefined);
  return [
    [x1, y1],
    [x2, y1],
    [x2, y2],
    [x1, y2],
    [x1, y1],
  ];
}

/**
 * @param {VertexIndex | null} vertex
 * @param {VertexIndex} other
 */
export function isSameVertex(vertex, other) {
  return vertex !== null && vertex[0] === other[0] && vertex[1] === other[1];
}

/**
 * Lists the handles of `projectedShape` that the camera can project.
 * @param {ProjectedShape} projectedShape
 * @returns {{pixel: Point, vertex: VertexIndex}[]}
 */
export function listHandles({ handles }) {
  return handles.flatMap((line, lineIndex) =>
    line.flatMap((pixel, pointIndex) => (pixel ? { pixel, vertex: [lineIndex, pointIndex] } : [])),
  );
}

/**
 * Translates one `vertex` of `lines` by `offset`, or all points if `vertex` is null.
 * @template {Point | null} Vertex
 * @param {Vertex[][]} lines
 * @param {VertexIndex | null} vertex
 * @param {Point} offset
 */
export function translateLines(lines, vertex, offset) {
  return lines.map((line, lineIndex) =>
    line.map((point, pointIndex) =>
      point && (!vertex || isSameVertex(vertex, [lineIndex, pointIndex])) ? addPoints(point, offset) : point,
    ),
  );
}

/**
 * @param {ProjectedShape} projectedShape
 * @param {VertexIndex | null} vertex Null for the whole shape.
 * @param {Point} offset
 * @returns {ProjectedShape}
 */
export function translateShape(projectedShape, vertex, offset) {
  const handles = translateLines(projectedShape.handles, vertex, offset);
  const outline = vertex
    ? buildOutline(projectedShape.shape.kind, handles)
    : projectedShape.outline.map((point) => point && addPoints(point, offset));
  return { ...projectedShape, handles, outline, arrow: null };
}

/**
 * Returns the shapes under `point`: stop lines first, then by increasing size.
 * @param {ProjectedShape[]} projectedShapes
 * @param {Point} point
 * @param {number} scale Screen pixels per image pixel.
 */
export function findShapesAt(projectedShapes, point, scale) {
  hitTestContext.lineWidth = HIT_RADIUS_PIXELS / scale;
  const hits = projectedShapes.filter(
    ({ outline }) =>
      hitTestContext.isPointInStroke(createPolyline(outline), ...point) ||
      hitTestContext.isPointInPath(createPolyline(outline.filter(isDefined)), ...point),
  );
  /** @param {ProjectedShape} hit */
  const getDiagonal = ({ outline }) => getDistance(...computeBounds(outline));
  /** @param {ProjectedShape} hit */
  const getPriority = ({ shape }) => Number(shape.kind === "stop_line");
  return hits.sort((a, b) => getPriority(b) - getPriority(a) || getDiagonal(a) - getDiagonal(b));
}

/**
 * @param {Polyline} polyline
 * @returns {[min: Point, max: Point]}
 */
export function computeBounds(polyline) {
  const points = polyline.filter(isDefined);
  const xs = points.map(([x]) => x);
  const ys = points.map(([, y]) => y);
  return [
    [Math.min(...xs), Math.min(...ys)],
    [Math.max(...xs), Math.max(...ys)],
  ];
}

/**
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {ProjectedShape} projectedShape
 * @param {{isSelected: boolean, isThumbnail: boolean}} style
 */
export function drawShape(context, pixelSize, { shape, outline, arrow, isOverridden }, { isSelected, isThumbnail }) {
  const color = getShapeColor(shape);
  const lineWidth = (shape.kind === "stop_line" ? 3 : 1.4) * (isThumbnail ? 0.7 : 1) + (isSelected ? 1.2 : 0);
  if (shape.kind !== "stop_line" && !isOverridden) {
    const unselectedAlpha = shape.kind === "occluder" ? ALPHA.occluderFill : ALPHA.defaultFill;
    context.fillStyle = color + (isSelected ? ALPHA.selectedFill : unselectedAlpha);
    context.fill(createPolyline(outline.filter(isDefined)));
  }
  const outlineColor = isOverridden ? color + ALPHA.overriddenOutline : color;
  strokePath(
    context,
    pixelSize,
    createPolyline(outline),
    outlineColor,
    lineWidth,
    isOverridden || shape.head ? [4, 3] : [],
  );
  if (arrow && !isThumbnail) strokePath(context, pixelSize, createPolyline(arrow), color, 1.4);
}

/**
 * Draws the selected shape's handles, and its label at its topmost visible point.
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {ProjectedShape} projectedShape
 * @param {VertexIndex | null} selectedVertex
 * @param {Size} imageSize
 */
export function drawHandles(context, pixelSize, projectedShape, selectedVertex, imageSize) {
  const { shape, outline } = projectedShape;
  const color = getShapeColor(shape);
  for (const { pixel, vertex } of listHandles(projectedShape)) {
    const isSelected = isSameVertex(selectedVertex, vertex);
    const circle = createCircle(pixelSize, pixel, isSelected ? 6 : 4);
    context.fillStyle = isSelected ? "white" : color;
    context.fill(circle);
    strokePath(context, pixelSize, circle, "#000", 1);
  }
  const visiblePoints = outline
    .filter(isDefined)
    .filter((point) =>
      point.every((value, axis) => value > LABEL_MARGIN_PIXELS * pixelSize && value < imageSize[axis]),
    );
  const topPoint = visiblePoints.sort((a, b) => a[1] - b[1]).at(0);
  if (!topPoint) return;
  const text = describeShape(shape) || SHAPE_KINDS[shape.kind].name;
  drawLabel(context, pixelSize, text, addPoints(topPoint, [0, -LABEL_OFFSET_PIXELS * pixelSize]), color);
}

/**
 * Returns a copy of `mask` with its opaque pixels in the occluder color.
 * @param {ImageBitmap} mask
 */
export function tintOccluderMask(mask) {
  const context = createOffscreenContext(mask.width, mask.height);
  context.drawImage(mask, 0, 0);
  context.globalCompositeOperation = "source-in";
  context.fillStyle = SHAPE_KINDS.occluder.color + ALPHA.occluderMask;
  context.fillRect(0, 0, mask.width, mask.height);
  return context.canvas;
}
