// A magnifier in a viewer's corner, for clicks with subpixel accuracy.

/** @import { Point } from "../types.js" */
/** @import { ImageViewer } from "../viewer.js" */

import { getContext2D, strokePath } from "../canvas.js";
import { createElement } from "../dom.js";

const SIZE_PIXELS = 168;
const MAGNIFICATION = 5;
const MIN_MAGNIFICATION = 1.5;
/** Screen pixels per image pixel. A larger scale shows only blur. */
const MAX_SCALE = 14;
/** The magnifier moves to the left corner when the pointer is this close to the top right one. */
const CORNER_CLEARANCE_PIXELS = 1.4 * SIZE_PIXELS;
const OVERLAY_OPACITY = 0.6;
const CROSSHAIR = new Path2D(`M-${SIZE_PIXELS},0H-5M5,0H${SIZE_PIXELS}M0,-${SIZE_PIXELS}V-5M0,5V${SIZE_PIXELS}`);

export class Magnifier {
  static isEnabled = true;
  canvas = createElement("canvas", { class: "magnifier", hidden: true });

  /** @param {ImageViewer} viewer */
  constructor(viewer) {
    this.viewer = viewer;
    viewer.element.append(this.canvas);
  }

  /**
   * Magnifies the viewer's image and overlay around `point`.
   * @param {Point | null} point Null hides the magnifier.
   */
  showAt(point) {
    const { viewer, canvas } = this;
    const scale = Math.min(viewer.scale * MAGNIFICATION, MAX_SCALE);
    if (!(Magnifier.isEnabled && point && viewer.bitmap && scale > MIN_MAGNIFICATION * viewer.scale)) {
      canvas.hidden = true;
      return;
    }
    canvas.hidden = false;
    const [x, y] = viewer.toClientPoint(point);
    const { right, top } = viewer.element.getBoundingClientRect();
    canvas.classList.toggle("left-corner", right - x < CORNER_CLEARANCE_PIXELS && y - top < CORNER_CLEARANCE_PIXELS);
    canvas.width = Math.round(SIZE_PIXELS * devicePixelRatio);
    canvas.height = canvas.width;
    const context = getContext2D(canvas);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(SIZE_PIXELS / 2, SIZE_PIXELS / 2);
    context.save();
    context.transform(scale, 0, 0, scale, -point[0] * scale, -point[1] * scale);
    context.drawImage(viewer.bitmap, 0, 0, ...viewer.size);
    context.globalAlpha = OVERLAY_OPACITY;
    viewer.drawOverlay?.(context, 1 / scale);
    context.restore();
    strokePath(context, 1, CROSSHAIR, "#000a", 3);
    strokePath(context, 1, CROSSHAIR, "#fff", 1);
  }
}
