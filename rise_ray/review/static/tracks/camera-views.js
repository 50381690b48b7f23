// Each camera's image, with masks and cuboids drawn over it.

/** @import { Box, Camera, Context2D, DragHandler, Point } from "../types.js" */
/** @import { TrackEditor } from "./editor.js" */
/** @import { TrackSession } from "./session.js" */
/** @import { Cuboid, FlatPolyline, Mask, TrackSummary } from "./types.js" */

import { getJson } from "../api-client.js";
import { clipToImage, drawLabel, strokePath } from "../canvas.js";
import { createElement, setChildren, showToast } from "../dom.js";
import { clampValue, getDistance, mapPoint } from "../geometry.js";
import { ImageViewer } from "../viewer.js";
import { getTrackColor } from "./colors.js";

const DOWNSCALED_WIDTH_PIXELS = 960;
/** Full resolution is fetched once the downscaled image would be enlarged by more than this factor. */
const MAX_UPSCALE_FACTOR = 1.2;
/** The fraction of the view that a followed track spans. */
const FOLLOW_FILL_FRACTION = 0.3;
const MAX_FOLLOW_ZOOM = 8;
const DRAG_THRESHOLD_PIXELS = 4;
/** A click on a road user is assumed to hit it at this height above the road. */
const CLICK_HEIGHT_METERS = 0.75;
const MIN_LABELED_WIDTH_PIXELS = 26;

/**
 * @param {TrackSession} session
 * @param {TrackEditor} editor
 * @param {Camera[]} cameras
 */
export function createCameraGrid(session, editor, cameras) {
  const columnCount = Math.ceil(Math.sqrt(cameras.length));
  const style = { gridTemplateColumns: `repeat(${columnCount}, minmax(0, 1fr))` };
  const views = cameras.map((camera) => new TrackCameraView(session, editor, camera).viewer.element);
  return createElement("div", { class: "views", style }, views);
}

class TrackCameraView {
  /**
   * Identifies the track and the frame that the view last centered on.
   * @type {string | null}
   */
  #followKey = null;
  /** @type {string | null} */
  #captionWarnings = null;

  /**
   * @param {TrackSession} session
   * @param {TrackEditor} editor
   * @param {Camera} camera
   */
  constructor(session, editor, { id, size }) {
    this.session = session;
    this.editor = editor;
    this.cameraId = id;
    this.isCalibrated = Boolean(session.overview.cameras[id].place);
    this.hasImages = session.overview.cameras[id].pictures;
    this.viewer = new ImageViewer(size);
    this.viewer.canvas.dataset.camera = id;
    this.viewer.onClick = (point) => this.#handleClick(point);
    this.viewer.onPress = (point) => this.#handlePress(point);
    this.viewer.onHover = (point) => this.#updateCursor(point);
    this.viewer.drawOverlay = (context, pixelSize) => this.#drawOverlay(context, pixelSize);
    session.imageWidths[id] = DOWNSCALED_WIDTH_PIXELS;
    session.addListener(["frame", "preview", "options", "selection"], () => this.#updateView());
  }

  get #masks() {
    return this.session.displayed?.views[this.cameraId].masks ?? [];
  }

  /** The bounds of the selected cuboid, or of the selected track's masks if it has no cuboid. */
  get #selectionBounds() {
    const { selectedCuboid, selectedName } = this.session;
    if (selectedCuboid) return computeBounds(selectedCuboid.wires[this.cameraId] ?? []);
    if (!selectedName) return null;
    return computeBounds(this.#masks.filter(({ track }) => track === selectedName).flatMap(({ rings }) => rings));
  }

  /**
   * Intersects the ray of `pixel` with the surface at `heightMeters` above the road.
   * @param {Point} pixel
   * @param {number} heightMeters
   * @returns {Promise<Point | null>}
   */
  #projectToGround([u, v], heightMeters) {
    return getJson("tracks/ground", { ...this.session.recordingIds, camera: this.cameraId, u, v, above: heightMeters });
  }

  /**
   * Returns the name of the track with the smallest bounds that contain `point`.
   * @param {Point} point
   */
  #findTrackAt(point) {
    const cuboidTargets = this.session.visibleCuboids.map(({ track, wires }) => ({
      track,
      lines: wires[this.cameraId] ?? [],
    }));
    const maskTargets = this.isCalibrated ? [] : this.#masks.map(({ track, rings }) => ({ track, lines: rings }));
    const hits = [...cuboidTargets, ...maskTargets].flatMap(({ track, lines }) => {
      const box = computeBounds(lines);
      return box && containsPoint(box, point) ? { track, halfPerimeter: box[2] - box[0] + box[3] - box[1] } : [];
    });
    return hits.sort((a, b) => a.halfPerimeter - b.halfPerimeter).at(0)?.track;
  }

  /**
   * Returns the selected cuboid if a drag from `point` would move it.
   * @param {Point} point
   */
  #findDraggableCuboid(point) {
    const { selectedCuboid } = this.session;
    const bounds = selectedCuboid && !this.editor.mode && this.#selectionBounds;
    return bounds && containsPoint(bounds, point) ? selectedCuboid : null;
  }

  /** @param {Point} point */
  async #handleClick(point) {
    const { session, editor, isCalibrated } = this;
    if (!session.displayed) return;
    if (editor.mode !== "add") return editor.handleTrackClick(this.#findTrackAt(point));
    const position = isCalibrated && (await this.#projectToGround(point, CLICK_HEIGHT_METERS));
    if (position) await editor.addTrack(position);
    else showToast(isCalibrated ? "Click on the road." : "This camera has no calibration: click in another view.");
  }

  /**
   * @param {Point} start
   * @returns {DragHandler | null}
   */
  #handlePress(start) {
    const { session, editor, viewer } = this;
    const cuboid = this.#findDraggableCuboid(start);
    if (!cuboid) return null;
    const startRequest = this.#projectToGround(start, cuboid.height / 2);
    /** @type {Point | null} */
    let latestPoint = null;
    /** @type {Promise<void> | null} */
    let activeUpdate = null;
    // At most one projection request is in flight, for the latest pointer position.
    const followPointer = async () => {
      let requestedPoint = null;
      while (latestPoint && latestPoint !== requestedPoint) {
        requestedPoint = latestPoint;
        const [origin, target] = await Promise.all([
          startRequest,
          this.#projectToGround(requestedPoint, cuboid.height / 2),
        ]);
        if (origin && target && session.selectedCuboid?.track === cuboid.track) {
          editor.updatePreview({ x: cuboid.x + target[0] - origin[0], y: cuboid.y + target[1] - origin[1] });
        }
      }
    };
    return {
      onMove: (point) => {
        if (!latestPoint && getDistance(point, start) * viewer.scale < DRAG_THRESHOLD_PIXELS) return;
        latestPoint = point;
        activeUpdate ??= followPointer().finally(() => {
          activeUpdate = null;
        });
      },
      onRelease: async () => {
        if (!latestPoint) return this.#handleClick(start);
        await activeUpdate;
        await editor.commitPreview();
      },
    };
  }

  /** @param {Point | null} point */
  #updateCursor(point) {
    const { style } = this.viewer.canvas;
    if (this.editor.mode === "add") style.cursor = "crosshair";
    else style.cursor = point && this.#findDraggableCuboid(point) ? "move" : "";
  }

  /** Reloads the frame when the zoom calls for another resolution. */
  #updateImageWidth() {
    const { session, viewer, cameraId } = this;
    const [fullWidth] = viewer.size;
    const isEnlarged = viewer.scale * devicePixelRatio * fullWidth > DOWNSCALED_WIDTH_PIXELS * MAX_UPSCALE_FACTOR;
    const width = isEnlarged && fullWidth > DOWNSCALED_WIDTH_PIXELS ? null : DOWNSCALED_WIDTH_PIXELS;
    if (width === session.imageWidths[cameraId]) return;
    session.imageWidths[cameraId] = width;
    session.loadRequestedFrame();
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawOverlay(context, pixelSize) {
    const { session, viewer } = this;
    if (!session.displayed) return;
    this.#updateImageWidth();
    context.fillStyle = "#1b2029";
    if (!viewer.bitmap) context.fillRect(0, 0, ...viewer.size);
    clipToImage(context, viewer.size);
    if (session.options.masks || !this.isCalibrated) {
      for (const mask of this.#masks) this.#drawMask(context, pixelSize, mask);
    }
    for (const cuboid of session.visibleCuboids) this.#drawCuboid(context, pixelSize, cuboid);
    viewer.canvas.dataset.frame = String(session.displayed.frame);
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {Mask} mask
   */
  #drawMask(context, pixelSize, { track: trackName, rings }) {
    const track = this.session.getTrack(trackName);
    const isSelected = track && trackName === this.session.selectedName;
    const path = createFlatPath(rings, true);
    context.fillStyle = getTrackColor(track);
    context.globalAlpha = (isSelected ? 0.3 : 0.2) + (this.viewer.bitmap ? 0 : 0.3);
    context.fill(path, "evenodd");
    context.globalAlpha = 1;
    if (track && this.isCalibrated) return;
    strokePath(context, pixelSize, path, getTrackColor(track), isSelected ? 2.5 : 1);
    const bounds = track && computeBounds(rings);
    if (bounds) this.#drawTrackLabel(context, pixelSize, track, bounds);
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {Cuboid} cuboid
   */
  #drawCuboid(context, pixelSize, { track: trackName, wires, isPlaceholder, observable }) {
    const { session } = this;
    const edges = wires[this.cameraId];
    const track = session.getTrack(trackName);
    if (!edges || !track) return;
    const isSelected = trackName === session.selectedName;
    const isMergeCandidate = this.editor.mergeCandidate?.name === trackName;
    const isHighlighted = isSelected || isMergeCandidate;
    const path = createFlatPath(edges, false);
    const dash = isPlaceholder || observable === false ? [4, 4] : [];
    let lineWidth = isSelected ? 1.6 : 1;
    if (isMergeCandidate) lineWidth = 3;
    if (isSelected) strokePath(context, pixelSize, path, "#000a", 3.5, dash);
    context.globalAlpha = isHighlighted || !session.selectedName ? 1 : 0.7;
    strokePath(context, pixelSize, path, isSelected ? "white" : getTrackColor(track), lineWidth, dash);
    context.globalAlpha = 1;
    const bounds = computeBounds(edges);
    if (bounds && (isHighlighted || bounds[2] - bounds[0] > MIN_LABELED_WIDTH_PIXELS * pixelSize))
      this.#drawTrackLabel(context, pixelSize, track, bounds);
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {TrackSummary} track
   * @param {Box} bounds
   */
  #drawTrackLabel(context, pixelSize, track, [left, top]) {
    const text = track.name === this.session.selectedName ? `${track.number} ${track.category}` : String(track.number);
    drawLabel(context, pixelSize, text, [left, top], getTrackColor(track));
  }

  #followSelection() {
    const { viewer } = this;
    const { displayed, selectedName, selectedCuboid, options } = this.session;
    const followKey =
      options.follow && selectedName ? `${selectedName} ${displayed?.frame} ${Boolean(selectedCuboid)}` : null;
    if (followKey === this.#followKey) return;
    this.#followKey = followKey;
    const bounds = followKey && this.#selectionBounds;
    if (!bounds) return viewer.resetZoom();
    const sizeFraction = Math.max((bounds[2] - bounds[0]) / viewer.size[0], (bounds[3] - bounds[1]) / viewer.size[1]);
    const zoom = clampValue(FOLLOW_FILL_FRACTION / sizeFraction, 1, MAX_FOLLOW_ZOOM);
    const center = mapPoint(viewer.size, (extent, axis) =>
      clampValue((bounds[axis] + bounds[axis + 2]) / 2, extent / zoom / 2, extent * (1 - 0.5 / zoom)),
    );
    viewer.lookAt(center, zoom);
  }

  #updateView() {
    const { viewer, cameraId, hasImages, isCalibrated } = this;
    const { displayed } = this.session;
    if (!displayed) return;
    const bitmap = displayed.bitmaps.get(cameraId) ?? null;
    const hasFrame = displayed.views[cameraId].seen && (bitmap || !hasImages);
    const warnings = [
      !hasFrame && "not seen in this frame",
      !hasImages && "masks only",
      !isCalibrated && "no calibration",
    ]
      .filter(Boolean)
      .join(" · ");
    if (warnings !== this.#captionWarnings) {
      this.#captionWarnings = warnings;
      setChildren(viewer.caption, cameraId, warnings && createElement("span", { class: "warning" }, ` · ${warnings}`));
    }
    this.#followSelection();
    viewer.setImage(bitmap);
  }
}

/**
 * @param {FlatPolyline[]} lines A null coordinate breaks its line.
 * @param {boolean} isClosed Whether each line returns to its first point.
 */
function createFlatPath(lines, isClosed) {
  const path = new Path2D();
  for (const line of lines) {
    let isConnected = false;
    const endIndex = isClosed && line.length > 0 ? line.length + 2 : line.length;
    for (let index = 0; index < endIndex; index += 2) {
      const x = line[index % line.length];
      const y = line[(index + 1) % line.length];
      const isProjected = x !== null && y !== null;
      if (isProjected && isConnected) path.lineTo(x, y);
      else if (isProjected) path.moveTo(x, y);
      isConnected = isProjected;
    }
  }
  return path;
}

/**
 * @param {FlatPolyline[]} lines
 * @returns {Box | null} Null if `lines` has no point.
 */
function computeBounds(lines) {
  /** @type {Box} */
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const line of lines) {
    for (let index = 0; index < line.length; index++) {
      const value = line[index];
      if (value === null) continue;
      const axis = index % 2;
      box[axis] = Math.min(box[axis], value);
      box[axis + 2] = Math.max(box[axis + 2], value);
    }
  }
  return box[0] <= box[2] ? box : null;
}

/**
 * @param {Box} box
 * @param {Point} point
 */
function containsPoint([x1, y1, x2, y2], [x, y]) {
  return x1 <= x && x <= x2 && y1 <= y && y <= y2;
}
