// The bird's-eye view: labeled voxels and cuboid footprints, with north up.
// View coordinates are meters from the top left corner. Local coordinates are meters forward and left of a cuboid.

/** @import { Context2D, DragHandler, Point, Size } from "../types.js" */
/** @import { TrackEditor } from "./editor.js" */
/** @import { TrackSession } from "./session.js" */
/** @import { Cuboid, CuboidGeometry, LoadedFrame, Range } from "./types.js" */

import { createCircle, createPolyline, drawLabel, strokePath } from "../canvas.js";
import { createElement, createEmptyState } from "../dom.js";
import { getDistance } from "../geometry.js";
import { ImageViewer } from "../viewer.js";
import { GRID_COLOR, getTrackColor, THEME_COLORS } from "./colors.js";

/** @typedef {(point: Point) => Partial<CuboidGeometry>} DragAction Maps the pointer's position to cuboid changes. */

const MARGIN_METERS = 4;
const GRID_STEP_METERS = 10;
const TRAFFIC_WIDTH_METERS = 3;
/** A view that follows a track spans the larger of these two. */
const FOLLOW_SPAN_METERS = 22;
const FOLLOW_SPAN_CUBOID_LENGTHS = 1.6;
const HANDLE_HIT_RADIUS_PIXELS = 8;
const CUBOID_HIT_MARGIN_PIXELS = 3;
const ROTATION_HANDLE_OFFSET_PIXELS = 18;
/** On a smaller footprint, resize handles would cover the cuboid. */
const MIN_RESIZABLE_HALF_EXTENT_PIXELS = 1.5 * HANDLE_HIT_RADIUS_PIXELS;
const DRAG_THRESHOLD_PIXELS = 3;
const MIN_LABELED_LENGTH_PIXELS = 24;
const MIN_VOXEL_FILL_FRACTION = 0.8;
const VOXEL_OPACITY = 0.55;

/**
 * @param {TrackSession} session
 * @param {TrackEditor} editor
 */
export function createBirdsEyeView(session, editor) {
  const { region } = session.overview;
  if (region) return new BirdsEyeView(session, editor, region).viewer.element;
  const helpText =
    "No camera here has a calibration, so each view has 2D tracks of its own. They can be merged, split, relabelled and deleted.";
  return createElement("div", { class: "viewer" }, createEmptyState("No bird's-eye view", helpText));
}

class BirdsEyeView {
  /**
   * Identifies the track and the frame that the view last centered on.
   * @type {string | null}
   */
  #followKey = null;

  /**
   * @param {TrackSession} session
   * @param {TrackEditor} editor
   * @param {{x: Range, y: Range}} region
   */
  constructor(session, editor, region) {
    this.session = session;
    this.editor = editor;
    this.region = region;
    this.west = region.x[0] - MARGIN_METERS;
    this.north = region.y[1] + MARGIN_METERS;
    /** @type {Size} */
    const size = [region.x[1] + MARGIN_METERS - this.west, this.north - region.y[0] + MARGIN_METERS];
    this.viewer = new ImageViewer(size, `From above · ${GRID_STEP_METERS} m grid`);
    this.viewer.canvas.dataset.plan = "";
    this.viewer.onClick = (point) => this.#handleClick(point);
    this.viewer.onPress = (point) => this.#handlePress(point);
    this.viewer.onHover = (point) => this.#updateCursor(point);
    this.viewer.drawOverlay = (context, pixelSize) => this.#drawOverlay(context, pixelSize);
    session.addListener(["frame", "preview", "options", "selection"], () => {
      this.#followSelection();
      this.viewer.requestRedraw();
    });
  }

  /**
   * @param {number} x
   * @param {number} y
   * @returns {Point}
   */
  #worldToView(x, y) {
    return [x - this.west, this.north - y];
  }

  /**
   * @param {Point} point
   * @returns {Point}
   */
  #viewToWorld([u, v]) {
    return [u + this.west, this.north - v];
  }

  /**
   * @param {CuboidGeometry} cuboid
   * @param {Point} point
   * @returns {Point}
   */
  #viewToLocal({ x, y, yaw }, point) {
    const [worldX, worldY] = this.#viewToWorld(point);
    const dx = worldX - x;
    const dy = worldY - y;
    return [dx * Math.cos(yaw) + dy * Math.sin(yaw), dy * Math.cos(yaw) - dx * Math.sin(yaw)];
  }

  /**
   * @param {CuboidGeometry} cuboid
   * @param {Point} point
   */
  #localToView({ x, y, yaw }, [forward, left]) {
    return this.#worldToView(
      x + forward * Math.cos(yaw) - left * Math.sin(yaw),
      y + forward * Math.sin(yaw) + left * Math.cos(yaw),
    );
  }

  /**
   * @param {CuboidGeometry} cuboid
   * @param {Point} point
   */
  #containsPoint(cuboid, point) {
    const [forward, left] = this.#viewToLocal(cuboid, point);
    const margin = CUBOID_HIT_MARGIN_PIXELS / this.viewer.scale;
    return Math.abs(forward) < cuboid.length / 2 + margin && Math.abs(left) < cuboid.width / 2 + margin;
  }

  /**
   * Returns the rotation handle, followed by the resize handles if the footprint is large enough on screen.
   * @param {CuboidGeometry} cuboid
   */
  #getHandles(cuboid) {
    const { scale } = this.viewer;
    const halfLength = cuboid.length / 2;
    const halfWidth = cuboid.width / 2;
    /** @type {DragAction} */
    const rotateCuboid = (point) => {
      const [forward, left] = this.#viewToLocal(cuboid, point);
      return { yaw: cuboid.yaw + Math.atan2(left, forward) };
    };
    /** @type {DragAction} */
    const resizeLength = (point) => ({ length: 2 * Math.abs(this.#viewToLocal(cuboid, point)[0]) });
    /** @type {DragAction} */
    const resizeWidth = (point) => ({ width: 2 * Math.abs(this.#viewToLocal(cuboid, point)[1]) });
    const handles = [
      {
        position: this.#localToView(cuboid, [halfLength + ROTATION_HANDLE_OFFSET_PIXELS / scale, 0]),
        action: rotateCuboid,
      },
    ];
    if (Math.min(halfLength, halfWidth) * scale <= MIN_RESIZABLE_HALF_EXTENT_PIXELS) return handles;
    for (const sign of [1, -1]) {
      handles.push({ position: this.#localToView(cuboid, [sign * halfLength, 0]), action: resizeLength });
      handles.push({ position: this.#localToView(cuboid, [0, sign * halfWidth]), action: resizeWidth });
    }
    return handles;
  }

  /**
   * @param {Point} start
   * @returns {DragAction | null}
   */
  #findDragAction(start) {
    const { selectedCuboid: cuboid } = this.session;
    if (this.editor.mode || !cuboid) return null;
    const handle = this.#getHandles(cuboid).find(
      ({ position }) => getDistance(position, start) * this.viewer.scale < HANDLE_HIT_RADIUS_PIXELS,
    );
    if (handle) return handle.action;
    if (!this.#containsPoint(cuboid, start)) return null;
    return (point) => ({ x: cuboid.x + point[0] - start[0], y: cuboid.y - point[1] + start[1] });
  }

  /** @param {Point} point */
  #handleClick(point) {
    const { session, editor } = this;
    if (editor.mode === "add") {
      editor.addTrack(this.#viewToWorld(point));
    } else if (session.displayed) {
      const hits = session.visibleCuboids.filter((cuboid) => this.#containsPoint(cuboid, point));
      editor.handleTrackClick(hits.sort((a, b) => a.length - b.length).at(0)?.track);
    }
  }

  /**
   * @param {Point} start
   * @returns {DragHandler | null}
   */
  #handlePress(start) {
    const { session, editor, viewer } = this;
    const action = this.#findDragAction(start);
    if (!action) return null;
    let hasMoved = false;
    return {
      onMove: (point) => {
        hasMoved ||= getDistance(point, start) * viewer.scale > DRAG_THRESHOLD_PIXELS;
        if (hasMoved && session.selectedCuboid) editor.updatePreview(action(point));
      },
      onRelease: () => {
        if (hasMoved) editor.commitPreview();
        else if (session.selectedCuboid && this.#containsPoint(session.selectedCuboid, start)) this.#handleClick(start);
      },
    };
  }

  /** @param {Point | null} point */
  #updateCursor(point) {
    const { style } = this.viewer.canvas;
    if (this.editor.mode === "add") style.cursor = "crosshair";
    else style.cursor = point && this.#findDragAction(point) ? "move" : "";
  }

  #followSelection() {
    const { viewer, session } = this;
    const cuboid = session.options.follow ? session.selectedCuboid : null;
    const followKey = cuboid ? `${cuboid.track} ${session.displayed?.frame}` : null;
    if (followKey === this.#followKey) return;
    this.#followKey = followKey;
    if (!cuboid) return viewer.resetZoom();
    const spanMeters = Math.max(FOLLOW_SPAN_METERS, FOLLOW_SPAN_CUBOID_LENGTHS * cuboid.length);
    viewer.lookAt(this.#worldToView(cuboid.x, cuboid.y), Math.max(...viewer.size) / spanMeters);
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawOverlay(context, pixelSize) {
    const { displayed, selectedCuboid, visibleCuboids } = this.session;
    if (!displayed) return;
    this.#drawBackground(context, pixelSize);
    this.#drawVoxels(context, pixelSize, displayed);
    this.#drawTrajectory(context, pixelSize);
    for (const cuboid of visibleCuboids) this.#drawFootprint(context, pixelSize, cuboid);
    if (!selectedCuboid || this.editor.mode) return;
    const handles = this.#getHandles(selectedCuboid);
    const front = this.#localToView(selectedCuboid, [selectedCuboid.length / 2, 0]);
    strokePath(context, pixelSize, createPolyline([front, handles[0].position]), "white", 1);
    context.fillStyle = "white";
    for (const { position } of handles) context.fill(createCircle(pixelSize, position, 3.5));
  }

  /**
   * Draws the region, the traffic, the grid and the cameras.
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawBackground(context, pixelSize) {
    const { region, viewer } = this;
    const { traffic, cameras } = this.session.overview;
    context.fillStyle = "#11151c";
    context.fillRect(
      MARGIN_METERS,
      MARGIN_METERS,
      viewer.size[0] - 2 * MARGIN_METERS,
      viewer.size[1] - 2 * MARGIN_METERS,
    );
    const trafficPoints = traffic.flatMap((trajectory) => [
      ...trajectory.map(([x, y]) => this.#worldToView(x, y)),
      null,
    ]);
    strokePath(context, pixelSize, createPolyline(trafficPoints), "#202734", TRAFFIC_WIDTH_METERS / pixelSize);
    const gridLines = [
      ...getGridCoordinates(region.x).map((x) => region.y.map((y) => this.#worldToView(x, y))),
      ...getGridCoordinates(region.y).map((y) => region.x.map((x) => this.#worldToView(x, y))),
    ];
    for (const line of gridLines) strokePath(context, pixelSize, createPolyline(line), GRID_COLOR, 1);
    for (const [cameraId, { place: position }] of Object.entries(cameras)) {
      if (!position) continue;
      const labelPoint = this.#worldToView(position[0] - 9 * pixelSize, position[1] - 8 * pixelSize);
      drawLabel(context, pixelSize, `◉ ${cameraId}`, labelPoint, THEME_COLORS.muted);
    }
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {LoadedFrame} loadedFrame
   */
  #drawVoxels(context, pixelSize, { voxels }) {
    const { voxel: voxelMeters } = this.session.overview;
    const size = Math.max(voxelMeters - pixelSize, voxelMeters * MIN_VOXEL_FILL_FRACTION);
    context.globalAlpha = VOXEL_OPACITY;
    for (const { track, places: coordinates } of voxels) {
      context.fillStyle = getTrackColor(this.session.getTrack(track));
      for (let index = 0; index < coordinates.length; index += 2) {
        context.fillRect(
          ...this.#worldToView(coordinates[index] - size / 2, coordinates[index + 1] + size / 2),
          size,
          size,
        );
      }
    }
    context.globalAlpha = 1;
  }

  /**
   * Draws the selected track's trajectory, with a dot at each edited frame.
   * @param {Context2D} context
   * @param {number} pixelSize
   */
  #drawTrajectory(context, pixelSize) {
    const { trajectory, selectedTrack: track } = this.session;
    if (!trajectory || !track) return;
    const points = trajectory.x.map((x, index) => this.#worldToView(x, trajectory.y[index]));
    strokePath(context, pixelSize, createPolyline(points), getTrackColor(track), 1);
    context.fillStyle = "white";
    for (const frame of trajectory.edited) {
      const point = points[frame - track.first];
      if (point) context.fill(createCircle(pixelSize, point, 2.5));
    }
  }

  /**
   * @param {Context2D} context
   * @param {number} pixelSize
   * @param {Cuboid} cuboid
   */
  #drawFootprint(context, pixelSize, cuboid) {
    const track = this.session.getTrack(cuboid.track);
    const isSelected = cuboid.track === this.session.selectedName;
    const halfLength = cuboid.length / 2;
    const halfWidth = cuboid.width / 2;
    const arrowBase = halfLength - Math.min(halfWidth, halfLength / 2);
    /**
     * The rectangle, then an arrowhead at its front.
     * @type {Point[]}
     */
    const outline = [
      [halfLength, halfWidth],
      [-halfLength, halfWidth],
      [-halfLength, -halfWidth],
      [halfLength, -halfWidth],
      [halfLength, halfWidth],
      [halfLength, 0],
      [arrowBase, halfWidth],
      [halfLength, 0],
      [arrowBase, -halfWidth],
    ];
    let lineWidth = isSelected ? 1.8 : 1.2;
    if (this.editor.mergeCandidate?.name === cuboid.track) lineWidth = 3;
    const dash = cuboid.isPlaceholder || cuboid.observable === false ? [3, 3] : [];
    const path = createPolyline(outline.map((point) => this.#localToView(cuboid, point)));
    strokePath(context, pixelSize, path, isSelected ? "white" : getTrackColor(track), lineWidth, dash);
    if (track && (isSelected || cuboid.length > MIN_LABELED_LENGTH_PIXELS * pixelSize)) {
      const labelOffset = Math.hypot(halfLength, halfWidth) * 0.75;
      drawLabel(
        context,
        pixelSize,
        String(track.number),
        this.#worldToView(cuboid.x + labelOffset, cuboid.y + labelOffset),
        getTrackColor(track),
      );
    }
  }
}

/**
 * Returns the multiples of GRID_STEP_METERS within `range`.
 * @param {Range} range
 */
function getGridCoordinates([low, high]) {
  const firstIndex = Math.ceil(low / GRID_STEP_METERS);
  const length = Math.floor(high / GRID_STEP_METERS) - firstIndex + 1;
  return Array.from({ length }, (_, index) => GRID_STEP_METERS * (firstIndex + index));
}
