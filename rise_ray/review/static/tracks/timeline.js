// The timeline. From the top: a minimap of the recording; then, for the visible range, the time axis, markers of the
// sampled and verified frames, the selected track, and all tracks.

/** @import { Context2D, Point } from "../types.js" */
/** @import { TrackEditor } from "./editor.js" */
/** @import { TrackSession } from "./session.js" */
/** @import { TrackSummary } from "./types.js" */

import { createPolyline, resetCanvas } from "../canvas.js";
import { createElement } from "../dom.js";
import { addPoints, clampValue } from "../geometry.js";
import { GRID_COLOR, getTrackColor, THEME_COLORS } from "./colors.js";

const INITIAL_SPAN_SECONDS = 40;
const MIN_SPAN_FRAMES = 20;
const WHEEL_ZOOM_FACTOR = 1.25;
/** The vertical position of each band. */
const BAND_Y_PIXELS = { minimap: 4, minimapHitLimit: 14, axis: 26, markers: 36, selection: 46, tracks: 70 };
const SIDE_PADDING_PIXELS = 12;
const BOTTOM_PADDING_PIXELS = 4;
const MAX_ROW_HEIGHT_PIXELS = 14;
/** Tracks share a row only if they are further apart than this. */
const MIN_ROW_GAP_FRAMES = 2;
const TICK_INTERVALS_SECONDS = [1, 2, 5, 10, 30, 60, 300, 1800];
const MAX_TICK_INTERVAL_SECONDS = 7200;
const MIN_TICK_SPACING_PIXELS = 50;
const LOW_CONFIDENCE_THRESHOLD = 0.5;
/** @type {Point[]} */
const EDIT_MARKER_PIXELS = [
  [0, -6],
  [5, 0],
  [0, 6],
  [-5, 0],
  [0, -6],
];

/**
 * @param {TrackSession} session
 * @param {TrackEditor} editor
 */
export function createTimeline(session, editor) {
  return new TrackTimeline(session, editor).element;
}

class TrackTimeline {
  canvas = createElement("canvas", { "aria-label": "Timeline" });
  element = createElement("div", { class: "timeline" }, this.canvas);
  /** @type {{track: TrackSummary, row: number}[]} */
  #trackBars = [];
  #rowCount = 1;
  #isRedrawScheduled = false;

  /**
   * @param {TrackSession} session
   * @param {TrackEditor} editor
   */
  constructor(session, editor) {
    this.session = session;
    this.editor = editor;
    const [firstFrame, endFrame] = session.overview.frames;
    this.firstFrame = firstFrame;
    this.frameCount = endFrame - firstFrame;
    /** The visible range, in frames. */
    this.visibleStart = firstFrame;
    this.visibleSpan = Math.min(this.frameCount, INITIAL_SPAN_SECONDS * session.fps);
    this.canvas.onpointerdown = (event) => this.#handlePointerDown(event);
    this.canvas.onwheel = (event) => this.#handleWheel(event);
    session.addListener(["overview"], () => this.#assignRows());
    session.addListener(["frame"], () => {
      const { requestedFrame } = session;
      if (requestedFrame < this.visibleStart || requestedFrame >= this.#visibleEnd)
        this.#scrollToFrame(requestedFrame - this.visibleSpan / 2);
    });
    session.addListener(["overview", "frame", "selection", "options"], () => this.#requestRedraw());
    new ResizeObserver(() => this.#drawCanvas()).observe(this.element);
  }

  get #plotWidth() {
    return this.element.clientWidth - 2 * SIDE_PADDING_PIXELS;
  }

  get #rowHeight() {
    const availableHeight = this.element.clientHeight - BAND_Y_PIXELS.tracks - BOTTOM_PADDING_PIXELS;
    return Math.min(availableHeight / this.#rowCount, MAX_ROW_HEIGHT_PIXELS);
  }

  get #visibleEnd() {
    return this.visibleStart + this.visibleSpan;
  }

  /** @param {number} frame */
  #frameToX(frame) {
    return SIDE_PADDING_PIXELS + ((frame + 0.5 - this.visibleStart) / this.visibleSpan) * this.#plotWidth;
  }

  /** @param {number} frame */
  #frameToMinimapX(frame) {
    return SIDE_PADDING_PIXELS + ((frame - this.firstFrame) / this.frameCount) * this.#plotWidth;
  }

  /**
   * The pointer's position as a fraction of the plot's width.
   * @param {MouseEvent} event
   */
  #getPointerFraction({ offsetX }) {
    return (offsetX - SIDE_PADDING_PIXELS) / this.#plotWidth;
  }

  /** @param {number} startFrame */
  #scrollToFrame(startFrame) {
    this.visibleStart = Math.max(
      this.firstFrame,
      Math.min(startFrame, this.firstFrame + this.frameCount - this.visibleSpan),
    );
  }

  /** Packs the tracks into rows, first fit by start frame. */
  #assignRows() {
    /** @type {number[]} */
    const lastFrameByRow = [];
    this.#trackBars = this.session.overview.tracks
      .toSorted((a, b) => a.first - b.first)
      .map((track) => {
        const freeRow = lastFrameByRow.findIndex((lastFrame) => lastFrame < track.first - MIN_ROW_GAP_FRAMES);
        const row = freeRow < 0 ? lastFrameByRow.length : freeRow;
        lastFrameByRow[row] = track.last;
        return { track, row };
      });
    this.#rowCount = Math.max(lastFrameByRow.length, 1);
  }

  #requestRedraw() {
    if (!this.#isRedrawScheduled) requestAnimationFrame(() => this.#drawCanvas());
    this.#isRedrawScheduled = true;
  }

  #drawCanvas() {
    this.#isRedrawScheduled = false;
    const context = resetCanvas(this.canvas, this.element);
    context.font = "10px system-ui, sans-serif";
    this.#drawMinimap(context);
    this.#drawTimeAxis(context);
    this.#drawMarkers(context);
    this.#drawSelectedTrack(context);
    this.#drawTrackBars(context);
    const playheadX = this.#frameToX(this.session.requestedFrame) - 0.5;
    fillRectangle(context, "white", playheadX, BAND_Y_PIXELS.axis - 10, 1, this.element.clientHeight);
  }

  /**
   * @param {Context2D} context
   * @param {string} color
   * @param {number} firstFrame
   * @param {number} lastFrame Inclusive.
   * @param {number} y
   * @param {number} height
   */
  #fillFrameRange(context, color, firstFrame, lastFrame, y, height) {
    const left = this.#frameToX(firstFrame - 0.5);
    fillRectangle(context, color, left, y, this.#frameToX(lastFrame + 0.5) - left, height);
  }

  /** @param {Context2D} context */
  #drawMinimap(context) {
    const y = BAND_Y_PIXELS.minimap;
    fillRectangle(context, THEME_COLORS.border, SIDE_PADDING_PIXELS, y, this.#plotWidth, 6);
    const visibleLeft = this.#frameToMinimapX(this.visibleStart);
    fillRectangle(context, "#5a667c", visibleLeft, y, this.#frameToMinimapX(this.#visibleEnd) - visibleLeft, 6);
    for (const clip of this.session.overview.sample) {
      const left = this.#frameToMinimapX(clip[0]);
      fillRectangle(
        context,
        THEME_COLORS.accent,
        left,
        y + 1,
        this.#frameToMinimapX(clip[clip.length - 1] + 1) - left,
        4,
      );
    }
    fillRectangle(context, "white", this.#frameToMinimapX(this.session.requestedFrame), y - 1, 2, 8);
  }

  /** @param {Context2D} context */
  #drawTimeAxis(context) {
    const { fps } = this.session;
    const interval =
      TICK_INTERVALS_SECONDS.find(
        (seconds) => (seconds * fps * this.#plotWidth) / this.visibleSpan > MIN_TICK_SPACING_PIXELS,
      ) ?? MAX_TICK_INTERVAL_SECONDS;
    const firstTick = Math.ceil(this.visibleStart / fps / interval) * interval;
    for (let seconds = firstTick; seconds * fps < this.#visibleEnd; seconds += interval) {
      const x = this.#frameToX(seconds * fps);
      fillRectangle(context, GRID_COLOR, x, BAND_Y_PIXELS.axis - 9, 1, this.element.clientHeight);
      context.fillStyle = THEME_COLORS.muted;
      context.fillText(`${seconds} s`, x + 4, BAND_Y_PIXELS.axis);
    }
  }

  /**
   * Marks the sampled frames, the verified frames and the unapplied edits.
   * @param {Context2D} context
   */
  #drawMarkers(context) {
    const { sample, verified, edits } = this.session.overview;
    /** @type {(color: string, frame: number, width: number, height: number) => void} */
    const drawMarker = (color, frame, width, height) =>
      fillRectangle(
        context,
        color,
        this.#frameToX(frame) - width / 2,
        BAND_Y_PIXELS.markers - height / 2,
        width,
        height,
      );
    for (const frame of sample.flat()) drawMarker(THEME_COLORS.accent, frame, 4, 4);
    for (const [frame, { problem }] of Object.entries(verified))
      drawMarker(problem ? THEME_COLORS.warning : THEME_COLORS.success, Number(frame), 8, 8);
    for (const { problem, frame } of edits) {
      if (problem) drawMarker(THEME_COLORS.error, frame, 3, 12);
    }
  }

  /**
   * Draws the selected track with its low-confidence, unobservable and edited frames.
   * @param {Context2D} context
   */
  #drawSelectedTrack(context) {
    const { selectedTrack: track, trajectory } = this.session;
    const y = BAND_Y_PIXELS.selection;
    if (!track) {
      context.fillStyle = THEME_COLORS.muted;
      context.fillText("No track is selected", SIDE_PADDING_PIXELS + 4, y + 12);
      return;
    }
    this.#fillFrameRange(context, getTrackColor(track), track.first, track.last, y, 16);
    if (!trajectory) return;
    const lastFrame = Math.min(track.last, this.#visibleEnd);
    for (let frame = Math.max(track.first, Math.floor(this.visibleStart)); frame <= lastFrame; frame++) {
      if (trajectory.confidence[frame - track.first] < LOW_CONFIDENCE_THRESHOLD)
        this.#fillFrameRange(context, "#000a", frame, frame, y + 11, 5);
    }
    for (const [index, [startFrame, isObservable]] of trajectory.observable.entries()) {
      const endFrame = trajectory.observable[index + 1]?.[0] ?? track.last + 1;
      if (!isObservable) this.#fillFrameRange(context, "#000b", startFrame, endFrame - 1, y + 1, 14);
    }
    context.fillStyle = "white";
    context.strokeStyle = "black";
    for (const frame of trajectory.edited) {
      const marker = createPolyline(
        EDIT_MARKER_PIXELS.map((corner) => addPoints(corner, [this.#frameToX(frame), y + 8])),
      );
      context.fill(marker);
      context.stroke(marker);
    }
  }

  /** @param {Context2D} context */
  #drawTrackBars(context) {
    const { selectedTrack } = this.session;
    const rowHeight = this.#rowHeight;
    for (const { track, row } of this.#trackBars) {
      if (track.last < this.visibleStart || track.first > this.#visibleEnd) continue;
      const isSelected = track === selectedTrack;
      context.globalAlpha = isSelected || track.name === this.editor.mergeCandidate?.name ? 1 : 0.5;
      const y = BAND_Y_PIXELS.tracks + row * rowHeight;
      this.#fillFrameRange(
        context,
        isSelected ? "white" : getTrackColor(track),
        track.first,
        track.last,
        y,
        Math.max(rowHeight - 1, 1),
      );
    }
    context.globalAlpha = 1;
  }

  /** @param {PointerEvent} downEvent */
  #handlePointerDown(downEvent) {
    const { canvas, session } = this;
    const isOnMinimap = downEvent.offsetY < BAND_Y_PIXELS.minimapHitLimit;
    const getStartFrame = () => (isOnMinimap ? this.firstFrame : this.visibleStart);
    /** @param {PointerEvent} event */
    const getPointerFrame = (event) =>
      this.#getPointerFraction(event) * (isOnMinimap ? this.frameCount : this.visibleSpan) + getStartFrame() - 0.5;
    const frame = Math.round(getPointerFrame(downEvent));
    const pressedRow = Math.floor((downEvent.offsetY - BAND_Y_PIXELS.tracks) / this.#rowHeight);
    const pressedBar = this.#trackBars.find(
      ({ row, track }) => row === pressedRow && track.first <= frame && frame <= track.last,
    );
    canvas.setPointerCapture(downEvent.pointerId);
    canvas.onpointermove = (event) => {
      const maxFrame = isOnMinimap ? this.firstFrame + this.frameCount : this.#visibleEnd - 1;
      session.seekToFrame(Math.max(getStartFrame(), Math.min(getPointerFrame(event), maxFrame)), []);
    };
    const endDrag = () => {
      canvas.onpointermove = null;
    };
    canvas.onpointerup = endDrag;
    canvas.onpointercancel = endDrag;
    session.seekToFrame(frame);
    if (pressedBar) this.editor.handleTrackClick(pressedBar.track.name);
  }

  /** @param {WheelEvent} event */
  #handleWheel(event) {
    event.preventDefault();
    const previousSpan = this.visibleSpan;
    const factor = event.deltaY > 0 ? WHEEL_ZOOM_FACTOR : 1 / WHEEL_ZOOM_FACTOR;
    this.visibleSpan = clampValue(previousSpan * factor, MIN_SPAN_FRAMES, this.frameCount);
    this.#scrollToFrame(this.visibleStart + this.#getPointerFraction(event) * (previousSpan - this.visibleSpan));
    this.#requestRedraw();
  }
}

/**
 * Fills a rectangle that is at least one pixel wide.
 * @param {Context2D} context
 * @param {string} color
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @param {number} height
 */
function fillRectangle(context, color, x, y, width, height) {
  context.fillStyle = color;
  context.fillRect(x, y, Math.max(width, 1), height);
}
