// One of the two images in which control points are clicked: the camera's view, or the aerial image.

/** @import { Context2D, DragHandler, Point, StatusClass } from "../types.js" */
/** @import { ControlPointEditor } from "./control-points.js" */
/** @import { CameraState, ImageKind } from "./types.js" */

import { isDefined } from "../assertions.js";
import { clipToImage, createCircle, createPolyline, drawLabel, strokePath } from "../canvas.js";
import { addPoints, getDistance, getMidpoint, isInsideImage, scalePoint } from "../geometry.js";
import { Magnifier } from "../intersection/magnifier.js";
import { createDragHandler, findNearestHit } from "../intersection/point-editing.js";
import { ImageViewer } from "../viewer.js";

const STATUS_COLORS = { success: "#2fd48a", warning: "#ffc247", error: "#ff6b81", muted: "#e6eaf1" };
const SELECTION_COLOR = "#5b9dff";
const HIGHLIGHT_COLOR = "#ffc81e";
const WARNING_ERROR_PIXELS = 5;
/** With more points than this, only those clicked in the selected camera are labeled. */
const MAX_LABELED_POINTS = 24;
const SAME_POINT_RADIUS_PIXELS = 5;
const POINT_ZOOM = 8;
/** @type {Point[]} */
const CAMERA_MARKER_PIXELS = [
  [0, -7],
  [7, 0],
  [0, 7],
  [-7, 0],
];

/**
 * Classifies a point by its reprojection error in `camera`.
 * @param {CameraState} camera
 * @param {string} pointId
 * @returns {StatusClass}
 */
export function getPointStatus({ errors, solution }, pointId) {
  const error = errors[pointId];
  if (solution?.outliers.includes(pointId) || error === null) return "error";
  if (error === undefined) return "muted";
  return error > WARNING_ERROR_PIXELS ? "warning" : "success";
}

export class PointCanvas {
  static isGridVisible = true;
  /** @type {Point | null} */
  #pointer = null;
  /** @type {Point | null} */
  #draggedPixel = null;

  /**
   * @param {ControlPointEditor} editor
   * @param {ImageKind} imageKind
   */
  constructor(editor, imageKind) {
    this.editor = editor;
    this.imageKind = imageKind;
    this.viewer = new ImageViewer([1, 1]);
    this.viewer.drawOverlay = (context, pixelSize) => this.#drawOverlay(context, pixelSize);
    this.viewer.onPress = (pixel) => this.#handlePress(pixel);
    this.viewer.onClick = (pixel) => this.#handleClick(pixel);
    this.viewer.onHover = (pixel) => this.#handleHover(pixel);
    this.magnifier = new Magnifier(this.viewer);
  }

  /** The points that have a pixel in this image. */
  get #markers() {
    return this.editor.state.points.flatMap((point) => {
      const pixel = this.editor.getPixel(point, this.imageKind);
      return pixel ? [{ pixel, point }] : [];
    });
  }

  /** Zooms in on the selected point, or on its projection if it is not clicked yet. */
  zoomToSelection() {
    const { selectedPoint, camera } = this.editor;
    if (!selectedPoint) return;
    const pixel =
      this.editor.getPixel(selectedPoint, this.imageKind) ??
      (this.imageKind === "view" && camera.expected[selectedPoint.id]);
    if (pixel) this.viewer.lookAt(pixel, POINT_ZOOM);
  }

  /** @param {Point | null} pixel */
  #handleHover(pixel) {
    this.#pointer = pixel;
    this.magnifier.showAt(this.#draggedPixel ?? pixel);
    if (this.editor.rulerPoints) this.viewer.requestRedraw();
  }

  /** @param {Point} pixel */
  #handleClick(pixel) {
    const { editor, imageKind } = this;
    if (!isInsideImage(pixel, this.viewer.size)) return editor.selectPoint(null);
    if (editor.rulerPoints && imageKind === "aerial") return editor.addRulerPoint(pixel);
    return editor.addClick(imageKind, pixel);
  }

  /**
   * @param {Point} start
   * @returns {DragHandler | null}
   */
  #handlePress(start) {
    const { editor, viewer, imageKind } = this;
    const marker = !editor.rulerPoints && findNearestHit(viewer, start, this.#markers);
    if (!marker) return null;
    const { pixel, point } = marker;
    // The selected point may belong right beside another one, so use a smaller radius until it is clicked.
    const isAwaitingClick = editor.selectedPoint && !editor.getPixel(editor.selectedPoint, imageKind);
    if (isAwaitingClick && getDistance(pixel, start) * viewer.scale > SAME_POINT_RADIUS_PIXELS) return null;
    if (isAwaitingClick && imageKind === "aerial" && editor.canMergeInto(point)) {
      return { onRelease: () => editor.mergeInto(point) };
    }
    editor.selectPoint(point.id, imageKind);
    editor.store.isDragging = true;
    return createDragHandler(
      viewer,
      start,
      (offset) => {
        this.#draggedPixel = addPoints(pixel, offset);
        viewer.requestRedraw();
      },
      (offset) => {
        this.#draggedPixel = null;
        editor.store.isDragging = false;
        if (offset) editor.setPixel(imageKind, addPoints(pixel, offset));
      },
    );
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawOverlay(context, pixelSize) {
    const { state, camera, selectedId } = this.editor;
    if (!camera) return;
    context.save();
    clipToImage(context, this.viewer.size);
    if (PointCanvas.isGridVisible) drawGrid(context, pixelSize, this.imageKind === "view" ? camera.grid : state.grid);
    if (this.imageKind === "view") this.#drawProjections(context, pixelSize);
    else this.#drawCameras(context, pixelSize);
    context.restore();
    for (const { pixel, point } of this.#markers) {
      const isSelected = point.id === selectedId;
      const center = (isSelected && this.#draggedPixel) || pixel;
      const color = STATUS_COLORS[getPointStatus(camera, point.id)];
      const ring = createCircle(pixelSize, center, 6);
      strokePath(context, pixelSize, ring, "#000b", 4);
      strokePath(context, pixelSize, ring, color, 2);
      strokePath(context, pixelSize, createCircle(pixelSize, center, 0.5), color, 1.2);
      if (isSelected) strokePath(context, pixelSize, createCircle(pixelSize, center, 11), SELECTION_COLOR, 2.5);
      if (isSelected || camera.clicks[point.id] || state.points.length <= MAX_LABELED_POINTS) {
        drawLabel(context, pixelSize, point.name, addPoints(center, scalePoint([9, -7], pixelSize)), color);
      }
    }
    if (this.imageKind === "aerial") this.#drawRuler(context, pixelSize);
  }

  /**
   * Draws a line from each click to its point's projection, and a dashed ring at each unclicked projection.
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawProjections(context, pixelSize) {
    const { state, camera, selectedId } = this.editor;
    for (const { id } of state.points) {
      const projection = camera.expected[id];
      if (!projection) continue;
      const click = camera.clicks[id];
      if (click) {
        strokePath(context, pixelSize, createPolyline([click, projection]), STATUS_COLORS.error, 1.5);
      } else {
        const ring = createCircle(pixelSize, projection, id === selectedId ? 16 : 7);
        strokePath(context, pixelSize, ring, id === selectedId ? SELECTION_COLOR : "#fffa", 1.5, [3, 3]);
      }
    }
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawCameras(context, pixelSize) {
    const { state, frameSelector } = this.editor;
    for (const [cameraId, { onAerial, solution }] of Object.entries(state.cameras)) {
      if (!onAerial || !solution) continue;
      const color = cameraId === frameSelector.cameraId ? HIGHLIGHT_COLOR : "white";
      context.fillStyle = color;
      context.fill(
        createPolyline(CAMERA_MARKER_PIXELS.map((corner) => addPoints(onAerial, scalePoint(corner, pixelSize)))),
      );
      drawLabel(context, pixelSize, cameraId, addPoints(onAerial, scalePoint([9, 8], pixelSize)), color);
    }
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawRuler(context, pixelSize) {
    const { rulerPoints, state } = this.editor;
    const [start, end] = rulerPoints ? [...rulerPoints, this.#pointer].filter(isDefined) : (state.scale?.ruler ?? []);
    if (!end) return;
    strokePath(context, pixelSize, createPolyline([start, end]), "white", 1.5, [6, 4]);
    for (const point of [start, end]) strokePath(context, pixelSize, createCircle(pixelSize, point, 2.5), "white");
    const meters = !rulerPoints && state.scale && getDistance(start, end) * state.scale.metres_per_pixel;
    if (meters) drawLabel(context, pixelSize, `${meters.toFixed(1)} m`, getMidpoint(start, end));
  }
}

/**
 * @param {Context2D} context
 * @param {number} pixelSize
 * @param {(Point | null)[][]} polylines The first is the region's border.
 */
function drawGrid(context, pixelSize, [border = [], ...gridLines]) {
  const gridPath = createPolyline(gridLines.flatMap((line) => [...line, null]));
  strokePath(context, pixelSize, gridPath, "#00203038", 3);
  strokePath(context, pixelSize, gridPath, "#7ae6ffa0", 1);
  strokePath(context, pixelSize, createPolyline(border), HIGHLIGHT_COLOR, 1.5);
}
