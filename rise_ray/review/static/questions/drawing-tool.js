// Drawing a question's refs and answer with the pointer.

/** @import { Box, Context2D, DragHandler, Point } from "../types.js" */
/** @import { ClipPlayer } from "./player.js" */
/** @import { BoxTrajectory, OverlayShape, QuestionDraft } from "./types.js" */

import { getDistance } from "../geometry.js";
import { KEY_FRAMES } from "./player.js";
import {
  computeBoxArea,
  drawShapes,
  getAnswerItems,
  getHandleIndices,
  getOverlayShapes,
  isBoxGroup,
} from "./shapes.js";

/**
 * @typedef {object} DrawingOptions
 * @property {number} refCount The number of refs that the wording mentions.
 * @property {boolean} areRefsLocked
 * @property {Box[]} maskBoxes A click inside one of these adds it, in frame 0.
 * @property {BoxTrajectory[]} trajectories Provide the clickable boxes of later frames.
 * @property {boolean} isPaired Whether each item of the answer is two boxes.
 */

/**
 * @typedef {object} ShapeHit
 * @property {OverlayShape} shape
 * @property {number[]} coordinateIndices The coordinates of the box that a drag moves.
 */

const HIT_RADIUS_PIXELS = 7;
const DRAG_THRESHOLD_PIXELS = 4;
const ALL_COORDINATES = [0, 1, 2, 3];
const END_COORDINATES = [2, 3];

export class DrawingTool {
  /** @type {Box | null} */
  #selectedBox = null;
  /**
   * The new shape, while it is being dragged out.
   * @type {OverlayShape | null}
   */
  #newShape = null;
  /** @type {Box | null} */
  #hoveredBox = null;

  /**
   * @param {ClipPlayer} player
   * @param {QuestionDraft} draft Mutated in place.
   * @param {DrawingOptions} options
   * @param {() => void} onChange
   */
  constructor(player, draft, { refCount, areRefsLocked, maskBoxes, trajectories, isPaired }, onChange) {
    this.player = player;
    this.draft = draft;
    this.refCount = refCount;
    this.areRefsLocked = areRefsLocked;
    this.maskBoxes = maskBoxes;
    this.trajectories = trajectories;
    this.isPaired = isPaired;
    this.onChange = onChange;
    const { viewer } = player;
    viewer.drawOverlay = (context, pixelSize) => this.#drawOverlay(context, pixelSize);
    viewer.onPress = (point, event) => (event.shiftKey ? null : this.#handlePress(point));
    viewer.onHover = (point) => this.#handleHover(point);
    viewer.requestRedraw();
  }

  detachFromViewer() {
    const { viewer } = this.player;
    viewer.onPress = null;
    viewer.onHover = null;
    viewer.canvas.style.cursor = "";
  }

  /** What the next drawn shape becomes: "ref", or the answer's format. Null if there is nothing to draw. */
  get nextShapeKind() {
    const { format, refs } = this.draft;
    if (refs.length < this.refCount) return "ref";
    return format === "choice" || format === "text" ? null : format;
  }

  /** The answer item that has only the first box of its pair. */
  get incompletePair() {
    return this.isPaired
      ? getAnswerItems(this.draft)
          .filter(isBoxGroup)
          .find((group) => group.length === 1)
      : undefined;
  }

  /** Deletes the selected answer item, or the last one in this frame if nothing is selected. */
  deleteShape() {
    const shapes = this.#getEditableShapes();
    const shape =
      shapes.find(({ box }) => box === this.#selectedBox) ??
      shapes.findLast(({ itemIndex }) => itemIndex !== undefined);
    if (shape?.itemIndex === undefined) return;
    const items = getAnswerItems(this.draft);
    if (this.draft.format === "future_boxes") items[shape.itemIndex] = null;
    else items.splice(shape.itemIndex, 1);
    this.#selectAndNotify(null);
  }

  /** @param {Box | null} box */
  #selectAndNotify(box) {
    this.#selectedBox = box;
    this.player.viewer.requestRedraw();
    this.onChange();
  }

  /** @param {OverlayShape} shape */
  #isEditable({ refIndex }) {
    return !this.areRefsLocked || refIndex === undefined;
  }

  #getEditableShapes() {
    return getOverlayShapes(this.draft).filter((shape) => shape.frame === this.player.frame && this.#isEditable(shape));
  }

  /**
   * Handles take precedence over interiors, then the selected shape, then the smallest.
   * @param {Point} point
   * @returns {ShapeHit | null}
   */
  #findShapeAt(point) {
    const { player } = this;
    const radius = HIT_RADIUS_PIXELS / player.viewer.scale;
    const shapes = this.#getEditableShapes().sort(
      (a, b) =>
        Number(b.box === this.#selectedBox) - Number(a.box === this.#selectedBox) ||
        computeBoxArea(a.box) - computeBoxArea(b.box),
    );
    for (const shape of shapes) {
      const pixelBox = player.boxToPixels(shape.box);
      const coordinateIndices = getHandleIndices(shape).find(
        ([xIndex, yIndex]) => getDistance([pixelBox[xIndex], pixelBox[yIndex]], point) < radius,
      );
      if (coordinateIndices) return { shape, coordinateIndices };
    }
    const hitShape = shapes.find(({ box, isLine, refIndex }) => {
      const pixelBox = player.boxToPixels(box);
      return isLine ? isNearSegment(point, pixelBox, radius) : refIndex === undefined && isInsideBox(point, pixelBox);
    });
    return hitShape ? { shape: hitShape, coordinateIndices: ALL_COORDINATES } : null;
  }

  /**
   * Returns the smallest box of a road user at `point` in the displayed frame.
   * @param {Point | null} point
   */
  #findRoadUserAt(point) {
    if (!point || !this.nextShapeKind || this.nextShapeKind === "lines") return null;
    const gridPoint = this.player.pointToGrid(point);
    const { frame } = this.player;
    const boxes = frame === 0 ? this.maskBoxes : this.trajectories.map((trajectory) => trajectory[frame]);
    const hits = boxes.filter((box) => isInsideBox(gridPoint, box));
    return hits.sort((a, b) => computeBoxArea(a) - computeBoxArea(b)).at(0) ?? null;
  }

  /** @param {Point | null} point */
  #handleHover(point) {
    const { viewer } = this.player;
    const hit = point && this.#findShapeAt(point);
    this.#hoveredBox = hit ? null : this.#findRoadUserAt(point);
    const defaultCursor = this.nextShapeKind ? "crosshair" : "";
    viewer.canvas.style.cursor = hit ? "move" : defaultCursor;
    viewer.requestRedraw();
  }

  /**
   * @param {Point} start
   * @returns {DragHandler | null}
   */
  #handlePress(start) {
    const { player, nextShapeKind } = this;
    const drawableFrames = nextShapeKind === "future_boxes" ? KEY_FRAMES : [0];
    const hit = this.#findShapeAt(start);
    if (!hit && !nextShapeKind) return null;
    if (!hit && !drawableFrames.includes(player.frame)) {
      player.pauseAt(drawableFrames.find((frame) => frame > player.frame) ?? drawableFrames[0]);
      return {};
    }
    player.pauseAt(player.frame);
    return this.#startDrag(start, hit);
  }

  /**
   * Starts to move or resize the shape of `hit`, or to draw a new shape.
   * @param {Point} start
   * @param {ShapeHit | null} hit
   * @returns {DragHandler}
   */
  #startDrag(start, hit) {
    const { player } = this;
    const gridStart = player.pointToGrid(start);
    // Only the selected shape moves as a whole, so that a new box can be drawn over another.
    const isDraggable =
      hit && (hit.coordinateIndices !== ALL_COORDINATES || hit.shape.box === this.#selectedBox || !this.nextShapeKind);
    const dragged = isDraggable ? hit : null;
    const isLine = dragged ? Boolean(dragged.shape.isLine) : this.nextShapeKind === "lines";
    /** @type {Box} */
    const box = dragged ? dragged.shape.box : [...gridStart, ...gridStart];
    const originalBox = [...box];
    const coordinateIndices = dragged?.coordinateIndices ?? END_COORDINATES;
    let hasMoved = false;
    /** @param {Point} point */
    const onMove = (point) => {
      hasMoved ||= getDistance(point, start) * player.viewer.scale > DRAG_THRESHOLD_PIXELS;
      if (!hasMoved) return;
      const gridPoint = player.pointToGrid(point);
      const coordinates = originalBox.map((value, index) =>
        coordinateIndices.includes(index) ? value + gridPoint[index % 2] - gridStart[index % 2] : value,
      );
      box.splice(0, box.length, ...normalizeBox(player, coordinates, isLine));
      this.#newShape = dragged ? null : { box, isLine, frame: player.frame, color: "white" };
      player.viewer.requestRedraw();
    };
    /** @param {Point} point */
    const onRelease = (point) => {
      onMove(point);
      this.#newShape = null;
      if (!hasMoved) return this.#handleClick(start, hit, isLine);
      if (!isLine && computeBoxArea(box) === 0) {
        box.splice(0, box.length, ...originalBox);
        return this.#selectAndNotify(null);
      }
      return dragged ? this.#selectAndNotify(box) : this.#addShape(box);
    };
    return { onMove, onRelease };
  }

  /**
   * Selects the shape of `hit`, or adds the clicked road user's box. In a pair, a shape can be clicked to reuse its
   * box.
   * @param {Point} point
   * @param {ShapeHit | null} hit
   * @param {boolean} isLine
   */
  #handleClick(point, hit, isLine) {
    const isPairing =
      this.nextShapeKind === "interactions" &&
      this.isPaired &&
      (this.incompletePair || hit?.shape.box === this.#selectedBox);
    if (hit && !isPairing) return this.#selectAndNotify(hit.shape.box);
    const box = hit ? hit.shape.box : this.#findRoadUserAt(point);
    if (box && (isLine || computeBoxArea(box) > 0)) this.#addShape([...box]);
    else this.#selectAndNotify(null);
  }

  /** @param {Box} box */
  #addShape(box) {
    const { draft, nextShapeKind: kind, player, incompletePair } = this;
    const items = getAnswerItems(draft);
    if (kind === "ref") draft.refs.push(box);
    else if (kind === "future_boxes") items[KEY_FRAMES.indexOf(player.frame)] = box;
    else if (kind !== "interactions") items.push(box);
    else if (incompletePair) incompletePair.push(box);
    else items.push([box]);
    const missingIndex = this.nextShapeKind === "future_boxes" ? items.indexOf(null) : -1;
    if (missingIndex >= 0) player.pauseAt(KEY_FRAMES[missingIndex]);
    this.#hoveredBox = null;
    this.#selectAndNotify(kind === "ref" || kind === "interactions" ? null : box);
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawOverlay(context, pixelSize) {
    const { player, trajectories } = this;
    drawShapes(context, pixelSize, player, getOverlayShapes(this.draft), {
      trajectories,
      isEditable: (shape) => this.#isEditable(shape),
      selectedBox: this.#selectedBox,
    });
    // A hovered box belongs to no frame, so that it is drawn dashed.
    const previewShape = this.#newShape ?? (this.#hoveredBox && { box: this.#hoveredBox, frame: -1, color: "white" });
    if (previewShape) drawShapes(context, pixelSize, player, [previewShape]);
  }
}

/**
 * @param {Point} point
 * @param {Box} box
 */
function isInsideBox([x, y], [x1, y1, x2, y2]) {
  return x > x1 && x < x2 && y > y1 && y < y2;
}

/**
 * Whether `point` projects onto `segment` at a distance below `radius`.
 * @param {Point} point
 * @param {Box} segment
 * @param {number} radius
 */
function isNearSegment(point, [x1, y1, x2, y2], radius) {
  const fraction = ((point[0] - x1) * (x2 - x1) + (point[1] - y1) * (y2 - y1)) / ((x2 - x1) ** 2 + (y2 - y1) ** 2);
  return (
    fraction > 0 && fraction < 1 && getDistance([x1 + fraction * (x2 - x1), y1 + fraction * (y2 - y1)], point) < radius
  );
}

/**
 * Clamps `coordinates` to the grid, and orders the corners unless `isLine`.
 * @param {ClipPlayer} player
 * @param {number[]} coordinates x1, y1, x2, y2 in grid coordinates.
 * @param {boolean} isLine
 */
function normalizeBox(player, coordinates, isLine) {
  const [x1, y1] = player.pointToGrid(player.pointToPixels([coordinates[0], coordinates[1]]));
  const [x2, y2] = player.pointToGrid(player.pointToPixels([coordinates[2], coordinates[3]]));
  return isLine ? [x1, y1, x2, y2] : [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
}
