// The main view, in which shapes are drawn and edited, and the row of camera thumbnails below it.

/** @import { FrameSelector } from "../intersection/frame-selector.js" */
/** @import { Context2D, DragHandler, Point, Size } from "../types.js" */
/** @import { ShapeEditor } from "./editor.js" */
/** @import { ProjectedShape } from "./types.js" */

import { sendRequest } from "../api-client.js";
import { isDefined } from "../assertions.js";
import { clipToImage, createCircle, createPolyline, drawLabel, strokePath } from "../canvas.js";
import { createElement } from "../dom.js";
import { addPoints } from "../geometry.js";
import { Magnifier } from "../intersection/magnifier.js";
import { createDragHandler, findNearestHit } from "../intersection/point-editing.js";
import { ImageViewer } from "../viewer.js";
import {
  buildOutline,
  drawHandles,
  drawShape,
  findShapesAt,
  getProjectedShape,
  getProjectedShapes,
  listHandles,
  tintOccluderMask,
  translateShape,
} from "./projected-shapes.js";
import { SHAPE_KINDS } from "./shape-kinds.js";

const CONFLICT_COLOR = "#ff8a3d";
const THUMBNAIL_WIDTH_PIXELS = 480;
const HTTP_OK = 200;

export class DrawingCanvas {
  areShapesHidden = false;
  /** @type {Point | null} */
  #pointer = null;
  /** @type {Map<string, OffscreenCanvas>} */
  #occluderMasks = new Map();

  /**
   * @param {ShapeEditor} editor
   * @param {FrameSelector} frameSelector
   */
  constructor(editor, frameSelector) {
    this.editor = editor;
    this.frameSelector = frameSelector;
    const { cameras } = frameSelector.intersection;
    this.viewer = new ImageViewer(cameras[0].size);
    this.viewer.drawOverlay = (context, pixelSize) =>
      this.#drawOverlay(context, pixelSize, frameSelector.cameraId, false);
    this.viewer.onPress = (point, event) => this.#handlePress(point, event);
    this.viewer.onClick = (point, event) => this.#handleClick(point, event);
    this.viewer.onHover = (point, event) => this.#handleHover(point && this.#snapPoint(point, event));
    this.magnifier = new Magnifier(this.viewer);
    this.thumbnails = cameras.map(({ id, size }) => {
      const thumbnail = new ImageViewer(size);
      thumbnail.drawOverlay = (context, pixelSize) => this.#drawOverlay(context, pixelSize, id, true);
      thumbnail.onClick = () => frameSelector.updateSelection({ cameraId: id });
      return thumbnail;
    });
    this.thumbnailRow = createElement(
      "div",
      { class: "thumbnails", hidden: cameras.length < 2 },
      this.thumbnails.map(({ element }) => element),
    );
  }

  async showFrames() {
    const { frameSelector, editor } = this;
    const { views } = editor.state;
    const thumbnailLoads = frameSelector.intersection.cameras.map(({ id }, index) => {
      const thumbnail = this.thumbnails[index];
      thumbnail.element.setAttribute("aria-current", String(id === frameSelector.cameraId));
      return id in views && frameSelector.showFrame(thumbnail, id, views[id].basis.image_size, THUMBNAIL_WIDTH_PIXELS);
    });
    const mainLoad = frameSelector.showFrame(this.viewer, frameSelector.cameraId, editor.view.basis.image_size);
    await Promise.all([mainLoad, this.#loadOccluderMask(), ...thumbnailLoads]);
  }

  requestRedraw() {
    if (!this.editor.tool && !this.editor.store.isDragging) this.magnifier.showAt(null);
    for (const viewer of [this.viewer, ...this.thumbnails]) viewer.requestRedraw();
  }

  get #occluderMaskKey() {
    return JSON.stringify([this.frameSelector.recording.id, this.frameSelector.cameraId]);
  }

  async #loadOccluderMask() {
    const key = this.#occluderMaskKey;
    const { queryParameters, cameraId } = this.frameSelector;
    if (this.#occluderMasks.has(key) || !this.editor.view.occluders) return;
    const response = await sendRequest("priors/occluders", { ...queryParameters, camera: cameraId });
    if (response.status === HTTP_OK)
      this.#occluderMasks.set(key, tintOccluderMask(await createImageBitmap(await response.blob())));
    this.viewer.requestRedraw();
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {string} cameraId
   * @param {boolean} isThumbnail
   */
  #drawOverlay(context, pixelSize, cameraId, isThumbnail) {
    const { editor } = this;
    const { state, preview, selectedKey } = editor;
    const view = state.views[cameraId];
    if (!view) return;
    const imageSize = view.basis.image_size;
    const projections = getProjectedShapes(state, cameraId).map((projection) =>
      !isThumbnail && projection.key === preview?.key ? preview : projection,
    );
    context.save();
    clipToImage(context, imageSize);
    if (!this.areShapesHidden) {
      if (!isThumbnail) this.#drawOccluderMask(context, projections, imageSize);
      for (const projection of projections)
        drawShape(context, pixelSize, projection, { isSelected: projection.key === selectedKey, isThumbnail });
      if (!isThumbnail) this.#drawConflicts(context, pixelSize, cameraId);
    }
    context.restore();
    if (isThumbnail) return;
    const selected = projections.find(({ key }) => key === selectedKey);
    if (selected && !editor.isDrawing) drawHandles(context, pixelSize, selected, editor.selectedVertex, imageSize);
    if (editor.tool) this.#drawDraft(context, pixelSize, editor.tool);
  }

  /**
   * Draws the occluder mask outside of the clearings among `projections`.
   * @param {Context2D} context
   * @param {ProjectedShape[]} projections
   * @param {Size} imageSize
   */
  #drawOccluderMask(context, projections, imageSize) {
    const mask = this.#occluderMasks.get(this.#occluderMaskKey);
    if (!mask) return;
    context.save();
    for (const { outline } of projections.filter(({ shape }) => shape.kind === "clearing")) {
      const complement = createPolyline(outline);
      complement.rect(0, 0, ...imageSize);
      context.clip(complement, "evenodd");
    }
    context.drawImage(mask, 0, 0, ...imageSize);
    context.restore();
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {string} cameraId
   */
  #drawConflicts(context, pixelSize, cameraId) {
    const { conflicts, views } = this.editor.state;
    for (const [key, versions] of Object.entries(conflicts)) {
      for (const [index, { by, value }] of versions.entries()) {
        const outline =
          value && value !== "given" && getProjectedShape(`${key}/${index}`, value, views[cameraId], cameraId)?.outline;
        if (!outline) continue;
        strokePath(context, pixelSize, createPolyline(outline), CONFLICT_COLOR, 2, [7, 4]);
        // Labels alternate between opposite sides of the outline, so that they do not overlap.
        const corners = outline.filter(isDefined);
        const labelPoint = corners[Math.floor(corners.length * (index % 2 ? 0.75 : 0.25))];
        const author = by.replace(/, [^,]*$/, "");
        drawLabel(context, pixelSize, author, labelPoint, CONFLICT_COLOR);
      }
    }
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {string} tool
   */
  #drawDraft(context, pixelSize, tool) {
    const { draftLines, activeLine } = this.editor;
    for (const line of draftLines.with(-1, [...activeLine, this.#pointer].filter(isDefined))) {
      const outline = line.length > 1 && tool !== "lane" ? buildOutline(tool, [line]) : line;
      strokePath(context, pixelSize, createPolyline(outline), SHAPE_KINDS[tool].color, 2);
      for (const point of line) strokePath(context, pixelSize, createCircle(pixelSize, point, 3.5), "white", 1.5);
    }
  }

  /** @param {Point | null} point */
  #handleHover(point) {
    this.#pointer = point;
    if (this.editor.tool) this.viewer.requestRedraw();
    this.magnifier.showAt(this.editor.tool || this.editor.store.isDragging ? point : null);
  }

  /**
   * Snaps a new ground `point` to a vertex of another ground shape, so that adjacent lanes share an edge.
   * @param {Point} point
   * @param {PointerEvent} event
   */
  #snapPoint(point, event) {
    const { editor } = this;
    if (!editor.tool || !editor.isStoredOnGround(editor.tool) || event.shiftKey || this.areShapesHidden) return point;
    const handles = editor.projectedShapes.filter(({ shape }) => shape.camera === null).flatMap(listHandles);
    return findNearestHit(this.viewer, point, handles)?.pixel ?? point;
  }

  /**
   * @param {Point} start
   * @param {PointerEvent} event
   * @returns {DragHandler | null}
   */
  #handlePress(start, event) {
    const { editor, viewer } = this;
    if (editor.tool === "signal_region" && !editor.isDrawing) {
      return createDragHandler(
        viewer,
        start,
        () => {
          if (!editor.isDrawing) editor.addDraftPoint(start, viewer.scale);
        },
        (offset) => editor.addDraftPoint(addPoints(start, offset ?? [0, 0]), viewer.scale),
      );
    }
    const projection = !editor.tool && editor.selectedProjection;
    if (!projection || projection.handles.length === 0) return null;
    const vertex = findNearestHit(viewer, start, listHandles(projection))?.vertex ?? null;
    if (!vertex && !(event.shiftKey && findShapesAt([projection], start, viewer.scale).length > 0)) return null;
    editor.selectShape(projection.key, vertex);
    editor.store.isDragging = true;
    return createDragHandler(
      viewer,
      start,
      (offset) => {
        editor.preview = translateShape(projection, vertex, offset);
        viewer.requestRedraw();
        if (vertex) this.magnifier.showAt(editor.preview.handles[vertex[0]][vertex[1]]);
      },
      (offset) => {
        editor.store.isDragging = false;
        if (offset) editor.moveSelection(offset, start);
      },
    );
  }

  /**
   * Repeated clicks on one point cycle through the shapes under it.
   * @param {Point} point
   * @param {PointerEvent} event
   */
  #handleClick(point, event) {
    const { editor, viewer } = this;
    if (editor.tool) return editor.addDraftPoint(this.#snapPoint(point, event), viewer.scale);
    const hits = findShapesAt(editor.projectedShapes, point, viewer.scale);
    const index = hits.findIndex(({ key }) => key === editor.selectedKey);
    editor.selectShape(hits[(index + 1) % hits.length]?.key ?? null);
  }
}
