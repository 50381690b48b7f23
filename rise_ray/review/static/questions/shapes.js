// A question's refs and answer as overlay shapes, and their drawing on each frame.

/** @import { Box, Context2D, Point } from "../types.js" */
/** @import { ClipPlayer } from "./player.js" */
/** @import { Answer, AnswerItem, BoxTrajectory, OverlayShape, QuestionDraft } from "./types.js" */

import { createPolyline, drawLabel, strokePath } from "../canvas.js";
import { KEY_FRAMES } from "./player.js";

const REF_COLORS = ["#38d6ff", "#ff7ad9", "#c6a0ff"];
const ANSWER_COLOR = "#3dff9e";
/** The IoU in frame 0 at which a shape is matched to a tracked road user. */
const MIN_TRAJECTORY_IOU = 0.7;
const HANDLE_SIZE_PIXELS = 7;
/** A label moves inside its box if there is less space than this above the box. */
const LABEL_CLEARANCE_PIXELS = 16;
const OTHER_FRAME_OPACITY = 0.65;

/** @param {number} refIndex */
export function getRefColor(refIndex) {
  return REF_COLORS[refIndex % REF_COLORS.length];
}

/**
 * Returns the answer's own array, or an empty one if the answer is not drawn.
 * @param {{answer: Answer}} question
 */
export function getAnswerItems({ answer }) {
  return Array.isArray(answer) ? answer : [];
}

/**
 * Whether `item` is a group of boxes, as in the interactions format.
 * @param {AnswerItem} item
 * @returns {item is Box[]}
 */
export function isBoxGroup(item) {
  return item !== null && typeof item[0] !== "number";
}

/**
 * @param {QuestionDraft} question
 * @returns {OverlayShape[]}
 */
export function getOverlayShapes(question) {
  const { format, refs } = question;
  const refShapes = refs.map((box, refIndex) => ({
    box,
    refIndex,
    frame: 0,
    color: getRefColor(refIndex),
    label: `ref ${refIndex + 1}`,
  }));
  const isFuture = format === "future_boxes";
  const answerShapes = getAnswerItems(question).flatMap((item, itemIndex) => {
    if (!item) return [];
    const boxes = isBoxGroup(item) ? item : [item];
    return boxes.map((box) => ({
      box,
      itemIndex,
      frame: isFuture ? KEY_FRAMES[itemIndex] : 0,
      color: ANSWER_COLOR,
      isLine: format === "lines",
      label: isFuture ? `+${itemIndex + 1} s` : "",
    }));
  });
  return [...refShapes, ...answerShapes];
}

/** @param {Box} box */
export function computeBoxArea([x1, y1, x2, y2]) {
  return Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
}

/**
 * @param {Box} a
 * @param {Box} b
 */
function computeIou(a, b) {
  const intersectionArea = computeBoxArea([
    Math.max(a[0], b[0]),
    Math.max(a[1], b[1]),
    Math.min(a[2], b[2]),
    Math.min(a[3], b[3]),
  ]);
  return intersectionArea / (computeBoxArea(a) + computeBoxArea(b) - intersectionArea);
}

/**
 * Returns the trajectory of the road user that a box in frame 0 lies on.
 * @param {OverlayShape} shape
 * @param {BoxTrajectory[]} trajectories
 */
export function findTrajectory(shape, trajectories) {
  if (shape.frame !== 0 || shape.isLine) return null;
  return trajectories.find(([firstBox]) => computeIou(firstBox, shape.box) >= MIN_TRAJECTORY_IOU) ?? null;
}

/**
 * Returns, for each handle of `shape`, the indices of its x and y in the box.
 * @param {OverlayShape} shape
 */
export function getHandleIndices({ isLine }) {
  return isLine
    ? [
        [0, 1],
        [2, 3],
      ]
    : [
        [0, 1],
        [2, 1],
        [0, 3],
        [2, 3],
      ];
}

/**
 * Draws each shape solid in its own frame. In other frames it is dashed, and follows its trajectory if it has one.
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {ClipPlayer} player
 * @param {OverlayShape[]} shapes
 * @param {{trajectories?: BoxTrajectory[], isEditable?: (shape: OverlayShape) => boolean, selectedBox?: Box | null}}
 *   options
 */
export function drawShapes(context, pixelSize, player, shapes, { trajectories = [], isEditable, selectedBox } = {}) {
  /** @type {Map<number, Point>} */
  const centersByItem = new Map();
  for (const shape of shapes) {
    const isOwnFrame = shape.frame === player.frame;
    const trajectory = isOwnFrame ? null : findTrajectory(shape, trajectories);
    const gridBox = trajectory ? trajectory[player.frame] : shape.box;
    if (trajectory && computeBoxArea(gridBox) === 0) continue;
    const box = player.boxToPixels(gridBox);
    const color = shape.box === selectedBox ? "white" : shape.color;
    context.globalAlpha = isOwnFrame || trajectory ? 1 : OTHER_FRAME_OPACITY;
    strokeWithHalo(context, pixelSize, createOutline(shape, box), color, isOwnFrame);
    if (isOwnFrame || shape.frame === 0) drawShapeLabel(context, pixelSize, shape, box);
    if (isOwnFrame && isEditable?.(shape)) drawHandles(context, pixelSize, shape, box, color);
    if (shape.itemIndex === undefined) continue;
    /** @type {Point} */
    const center = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
    const partnerCenter = centersByItem.get(shape.itemIndex);
    if (partnerCenter) strokeWithHalo(context, pixelSize, createPolyline([partnerCenter, center]), shape.color, true);
    centersByItem.set(shape.itemIndex, center);
  }
  context.globalAlpha = 1;
}

/**
 * @param {OverlayShape} shape
 * @param {Box} box In pixels.
 */
function createOutline({ isLine }, [x1, y1, x2, y2]) {
  if (isLine)
    return createPolyline([
      [x1, y1],
      [x2, y2],
    ]);
  const outline = new Path2D();
  outline.rect(x1, y1, x2 - x1, y2 - y1);
  return outline;
}

/**
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {OverlayShape} shape
 * @param {Box} box In pixels.
 */
function drawShapeLabel(context, pixelSize, { label, color }, [left, top]) {
  const offsetPixels = top < LABEL_CLEARANCE_PIXELS * pixelSize ? LABEL_CLEARANCE_PIXELS + 1 : -2;
  if (label) drawLabel(context, pixelSize, label, [left, top + offsetPixels * pixelSize], color);
}

/**
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {OverlayShape} shape
 * @param {Box} box In pixels.
 * @param {string} color
 */
function drawHandles(context, pixelSize, shape, box, color) {
  const size = HANDLE_SIZE_PIXELS * pixelSize;
  context.fillStyle = color;
  for (const [xIndex, yIndex] of getHandleIndices(shape))
    context.fillRect(box[xIndex] - size / 2, box[yIndex] - size / 2, size, size);
}

/**
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {Path2D} path
 * @param {string} color
 * @param {boolean} isSolid
 */
function strokeWithHalo(context, pixelSize, path, color, isSolid) {
  const dash = isSolid ? [] : [6, 4];
  strokePath(context, pixelSize, path, "#000a", 4, dash);
  strokePath(context, pixelSize, path, color, 2, dash);
}
