// A zoomable, pannable image with an overlay that the page draws.

/** @import { Context2D, DragHandler, Point, Size } from "./types.js" */

import { resetCanvas } from "./canvas.js";
import { createElement } from "./dom.js";
import { clampPoint, clampValue, mapPoint, scalePoint } from "./geometry.js";

const DRAG_THRESHOLD_PIXELS = 4;
const MAX_ZOOM = 60;
const LOG_ZOOM_PER_WHEEL_LINE = 0.06;
const LOG_ZOOM_PER_WHEEL_PIXEL = 0.002;
const LEFT_BUTTON = 0;
const MIDDLE_BUTTON = 1;

/**
 * Points are in the coordinates of an image of `size`, from its top left corner, whatever the bitmap's resolution. A
 * zoom is relative to the scale at which the whole image fits.
 */
export class ImageViewer {
  /** @type {ImageBitmap | null} */
  bitmap = null;
  /**
   * Draws in image coordinates, where `pixelSize` is one screen pixel.
   * @type {((context: Context2D, pixelSize: number) => void) | null}
   */
  drawOverlay = null;
  /**
   * Returns a handler to capture the drag. If it returns null, dragging pans the image.
   * @type {((point: Point, event: PointerEvent) => DragHandler | null) | null}
   */
  onPress = null;
  /**
   * Called for a press that was not captured and did not move.
   * @type {((point: Point, event: PointerEvent) => unknown) | null}
   */
  onClick = null;
  /**
   * `point` is null when the pointer leaves.
   * @type {((point: Point | null, event: PointerEvent) => unknown) | null}
   */
  onHover = null;
  #zoom = 1;
  /** @type {Point | null} */
  #center = null;
  #isRedrawScheduled = false;

  /**
   * @param {Size} size
   * @param {string} caption
   */
  constructor(size, caption = "") {
    this.size = size;
    this.canvas = createElement("canvas");
    this.caption = createElement("span", { class: "caption" }, caption);
    this.element = createElement("div", { class: "viewer" }, this.canvas, this.caption);
    this.canvas.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    this.canvas.addEventListener("pointermove", (event) => this.onHover?.(this.toImagePoint(event), event));
    this.canvas.addEventListener("pointerleave", (event) => this.onHover?.(null, event));
    this.canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    Object.assign(this.canvas, { viewer: this }); // Browser tests and benchmarks reach the viewer through its canvas.
    new ResizeObserver(() => this.#drawCanvas()).observe(this.element);
  }

  /** Screen pixels per image pixel. */
  get scale() {
    const fitScale = Math.min(this.element.clientWidth / this.size[0], this.element.clientHeight / this.size[1]);
    return fitScale * this.#zoom;
  }

  /**
   * @param {ImageBitmap | null} bitmap
   * @param {Size} size A different size also resets the zoom.
   */
  setImage(bitmap, size = this.size) {
    if (String(size) !== String(this.size)) this.resetZoom();
    this.bitmap = bitmap;
    this.size = size;
    this.requestRedraw();
  }

  resetZoom() {
    this.lookAt(null, 1);
  }

  /**
   * @param {Point | null} center Null for the image's center.
   * @param {number} zoom
   */
  lookAt(center, zoom = this.#zoom) {
    this.#zoom = clampValue(zoom, 1, MAX_ZOOM);
    this.#center = center && clampPoint(center, this.size);
    this.requestRedraw();
  }

  /** Schedules one redraw for the next animation frame. Repeated calls are coalesced. */
  requestRedraw() {
    if (this.#isRedrawScheduled) return;
    this.#isRedrawScheduled = true;
    requestAnimationFrame(() => {
      this.#isRedrawScheduled = false;
      this.#drawCanvas();
    });
  }

  /**
   * @param {MouseEvent} event
   * @returns {Point}
   */
  toImagePoint({ clientX, clientY }) {
    const [originX, originY] = this.#imageOrigin;
    const { left, top } = this.canvas.getBoundingClientRect();
    return [(clientX - left - originX) / this.scale, (clientY - top - originY) / this.scale];
  }

  /**
   * Converts `point` from image coordinates to window coordinates.
   * @param {Point} point
   * @returns {Point}
   */
  toClientPoint([x, y]) {
    const [originX, originY] = this.#imageOrigin;
    const { left, top } = this.canvas.getBoundingClientRect();
    return [left + originX + x * this.scale, top + originY + y * this.scale];
  }

  get #viewCenter() {
    return this.#center ?? scalePoint(this.size, 0.5);
  }

  /**
   * The image's top left corner in the canvas, in CSS pixels.
   * @returns {Point}
   */
  get #imageOrigin() {
    const [x, y] = this.#viewCenter;
    return [this.element.clientWidth / 2 - x * this.scale, this.element.clientHeight / 2 - y * this.scale];
  }

  #drawCanvas() {
    const { canvas, element, scale } = this;
    if (!element.clientWidth || !element.clientHeight) return;
    const context = resetCanvas(canvas, element);
    context.transform(scale, 0, 0, scale, ...this.#imageOrigin);
    if (this.bitmap) context.drawImage(this.bitmap, 0, 0, ...this.size);
    context.lineJoin = "round";
    this.drawOverlay?.(context, 1 / scale);
  }

  /** @param {WheelEvent} event */
  #handleWheel(event) {
    event.preventDefault();
    const zoomRate = event.deltaMode ? LOG_ZOOM_PER_WHEEL_LINE : LOG_ZOOM_PER_WHEEL_PIXEL;
    const zoom = Math.min(this.#zoom * Math.exp(-event.deltaY * zoomRate), MAX_ZOOM);
    if (zoom <= 1) return this.resetZoom();
    const center = this.#viewCenter;
    const pointer = this.toImagePoint(event);
    this.lookAt(
      mapPoint(pointer, (value, axis) => value + ((center[axis] - value) * this.#zoom) / zoom),
      zoom,
    );
  }

  /** @param {PointerEvent} downEvent */
  #handlePointerDown(downEvent) {
    if (downEvent.button > MIDDLE_BUTTON) return;
    const { canvas } = this;
    const isLeftButton = downEvent.button === LEFT_BUTTON;
    const dragHandler = isLeftButton && this.onPress?.(this.toImagePoint(downEvent), downEvent);
    const startCenter = this.#viewCenter;
    let hasMoved = false;
    canvas.setPointerCapture(downEvent.pointerId);
    canvas.onpointermove = (event) => {
      const offset = [event.clientX - downEvent.clientX, event.clientY - downEvent.clientY];
      hasMoved ||= Math.hypot(...offset) > DRAG_THRESHOLD_PIXELS;
      if (dragHandler) dragHandler.onMove?.(this.toImagePoint(event));
      else if (hasMoved) this.lookAt(mapPoint(startCenter, (value, axis) => value - offset[axis] / this.scale));
    };
    /** @param {PointerEvent} event */
    const endDrag = (event) => {
      canvas.onpointermove = null;
      canvas.onpointerup = null;
      canvas.onpointercancel = null;
      const isCancelled = event.type !== "pointerup";
      if (dragHandler) dragHandler.onRelease?.(this.toImagePoint(isCancelled ? downEvent : event));
      else if (!hasMoved && isLeftButton && !isCancelled) this.onClick?.(this.toImagePoint(downEvent), event);
    };
    canvas.onpointerup = endDrag;
    canvas.onpointercancel = endDrag;
  }
}
