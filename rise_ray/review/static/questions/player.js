// The clip player. Observed frames, which a model sees, are blue. Future frames, which determine answers, are amber.

/** @import { Box, Point, Workspace } from "../types.js" */
/** @import { Clip } from "./types.js" */

import { createElement, setPressed } from "../dom.js";
import { loadFrame } from "../frame-loader.js";
import { clampValue, mapPoint } from "../geometry.js";
import { createButton, registerKeyBindings } from "../keyboard.js";
import { ImageViewer } from "../viewer.js";

/** Questions give coordinates from 0 to GRID_SIZE on both axes. */
const GRID_SIZE = 1000;
export const KEY_FRAMES = [9, 14, 19];
const CLIP_FPS = 5;
const FRAME_COUNT = 20;
const LAST_OBSERVED_FRAME = 4;
/**
 * Playback holds on the frame of the refs, on the last observed frame and on the last frame.
 * @type {Record<number, number | undefined>}
 */
const HOLD_DURATIONS_MS = { 0: 600, [LAST_OBSERVED_FRAME]: 450, [FRAME_COUNT - 1]: 600 };
const MAX_SPEED = 4;
/** A zoomed view spans at least this many of the camera's pixels. */
const MIN_VISIBLE_WIDTH_PIXELS = 560;
/** A zoomed view spans this multiple of the focus boxes' extent. */
const FOCUS_MARGIN_FACTOR = 1.5;

export class ClipPlayer {
  frame = 0;
  /** @type {Clip | null} */
  #clip = null;
  /**
   * Null while paused.
   * @type {number | null}
   */
  #playbackTimer = null;
  #speed = 1;
  #isAutoZoomEnabled = true;
  /** @type {Box[]} */
  #focusBoxes = [];
  #prefetchGeneration = 0;
  #playLabel = createElement("span", {}, "Play");
  #speedLabel = createElement("span", {}, "1×");

  /** @param {Workspace} workspace */
  constructor(workspace) {
    this.workspace = workspace;
    this.viewer = new ImageViewer([16, 9]);
    this.frameButtons = Array.from({ length: FRAME_COUNT }, (_, frame) =>
      createButton(formatFrameLabel(frame), null, () => this.pauseAt(frame), {
        "aria-label": `Frame ${frame}`,
        tabIndex: -1,
      }),
    );
    this.zoomButton = createButton("Zoom", "z", () => this.#toggleAutoZoom(), { "aria-pressed": true });
    /** @type {(className: string, title: string, buttons: HTMLElement[]) => HTMLElement} */
    const createFrameGroup = (className, title, buttons) =>
      createElement(
        "div",
        { class: `frame-group ${className}` },
        createElement("span", {}, title),
        createElement("div", {}, buttons),
      );
    const controls = createElement(
      "div",
      { class: "player-controls" },
      createButton(this.#playLabel, "Space", () => this.togglePlayback(), { class: "play" }),
      createFrameGroup(
        "observed",
        "Observed: the model sees these",
        this.frameButtons.slice(0, LAST_OBSERVED_FRAME + 1),
      ),
      createFrameGroup("future", "Future: only for the answer", this.frameButtons.slice(LAST_OBSERVED_FRAME + 1)),
      createButton(this.#speedLabel, "s", () => this.#cycleSpeed(), { title: "Speed" }),
      this.zoomButton,
    );
    this.element = createElement("div", { class: "player" }, this.viewer.element, controls);
    /** @param {string} key */
    const stepFrame = (key) => this.pauseAt((this.frame + (key === "ArrowLeft" ? FRAME_COUNT - 1 : 1)) % FRAME_COUNT);
    const seekToKeyFrame = () =>
      this.pauseAt([LAST_OBSERVED_FRAME, ...KEY_FRAMES].find((frame) => frame > this.frame) ?? 0);
    registerKeyBindings("Clip", [
      { keys: ["Space"], label: "Play or pause", handler: () => this.togglePlayback() },
      { keys: ["ArrowLeft", "ArrowRight"], label: "A frame back or on", handler: stepFrame, allowRepeat: true },
      { keys: ["Home", "0"], label: "Frame 0, which the refs are in", handler: () => this.pauseAt(0) },
      { keys: ["k"], label: "Next key frame", handler: seekToKeyFrame },
      { keys: ["s"], label: "Speed", handler: () => this.#cycleSpeed() },
      { keys: ["z"], label: "Zoom to each question, or not", handler: () => this.#toggleAutoZoom() },
    ]);
  }

  /**
   * Shows `clip` from frame 0.
   * @param {Clip} clip
   * @param {Box[]} focusBoxes The boxes to zoom to, in grid coordinates.
   * @param {boolean} shouldPlay
   */
  openClip(clip, focusBoxes, shouldPlay) {
    this.#clip = clip;
    this.#focusBoxes = focusBoxes;
    this.viewer.setImage(
      clip.name === this.element.dataset.sample ? this.viewer.bitmap : null,
      this.#findSource(clip)?.size,
    );
    this.element.dataset.sample = clip.name;
    this.#applyZoom();
    this.pauseAt(0);
    if (shouldPlay) this.togglePlayback();
  }

  /**
   * Loads the frames of `clips` in order, which is the cheapest way to decode them. A later call cancels this one.
   * @param {Clip[]} clips
   */
  async prefetchClips(clips) {
    this.#prefetchGeneration++;
    const generation = this.#prefetchGeneration;
    for (const clip of clips) {
      for (let frame = 0; frame < FRAME_COUNT && generation === this.#prefetchGeneration; frame++)
        await this.#loadClipFrame(clip, frame);
    }
  }

  /** @param {number} frame */
  pauseAt(frame) {
    this.#setPlaybackTimer(null);
    return this.#showFrame(frame);
  }

  togglePlayback() {
    if (this.#playbackTimer) this.#setPlaybackTimer(null);
    else if (this.#clip) this.#scheduleNextFrame(this.#clip);
  }

  /**
   * Converts `point` from image pixels to grid coordinates, clamped to the image.
   * @param {Point} point
   */
  pointToGrid(point) {
    return mapPoint(point, (value, axis) => Math.round(clampValue(value / this.viewer.size[axis], 0, 1) * GRID_SIZE));
  }

  /**
   * Converts `point` from grid coordinates to image pixels.
   * @param {Point} point
   */
  pointToPixels(point) {
    return mapPoint(point, (value, axis) => (value * this.viewer.size[axis]) / GRID_SIZE);
  }

  /**
   * Converts `box` from grid coordinates to image pixels.
   * @param {Box} box
   * @returns {Box}
   */
  boxToPixels([x1, y1, x2, y2]) {
    return [...this.pointToPixels([x1, y1]), ...this.pointToPixels([x2, y2])];
  }

  /** @param {Clip} clip */
  #scheduleNextFrame(clip) {
    const delayMs = (HOLD_DURATIONS_MS[this.frame] ?? 1000 / CLIP_FPS) / this.#speed;
    const timer = setTimeout(async () => {
      const nextFrame = (this.frame + 1) % FRAME_COUNT;
      await this.#loadClipFrame(clip, nextFrame);
      if (this.#playbackTimer !== timer) return;
      this.#showFrame(nextFrame);
      this.#scheduleNextFrame(clip);
    }, delayMs);
    this.#setPlaybackTimer(timer);
  }

  /** @param {number | null} timer */
  #setPlaybackTimer(timer) {
    if (this.#playbackTimer) clearTimeout(this.#playbackTimer);
    this.#playbackTimer = timer;
    this.#playLabel.textContent = timer ? "Pause" : "Play";
  }

  /**
   * Returns the image size and the recording frames per clip frame, or null if the manifest has no such video.
   * @param {Clip} clip
   */
  #findSource(clip) {
    const intersection = this.workspace.intersections.find(({ id }) => id === clip.intersection);
    const recording = intersection?.recordings.find(
      ({ id, cameras }) => id === clip.recording && cameras.includes(clip.camera),
    );
    const camera = intersection?.cameras.find(({ id }) => id === clip.camera);
    return recording && camera ? { step: Math.round(recording.fps / CLIP_FPS), size: camera.size } : null;
  }

  /**
   * @param {Clip} clip
   * @param {number} frame
   */
  #loadClipFrame(clip, frame) {
    const source = this.#findSource(clip);
    if (!source) return Promise.resolve(null);
    return loadFrame({ ...clip, step: source.step }, (Math.round(clip.start * CLIP_FPS) + frame) * source.step);
  }

  /** @param {number} frame */
  async #showFrame(frame) {
    const clip = this.#clip;
    if (!clip) return;
    this.frame = frame;
    for (const [index, button] of this.frameButtons.entries()) setPressed(button, index === frame);
    const bitmap = await this.#loadClipFrame(clip, frame);
    if (clip !== this.#clip || frame !== this.frame) return;
    const isFuture = frame > LAST_OBSERVED_FRAME;
    const caption = isFuture ? `Future · ${getFutureSeconds(frame).toFixed(1)} s on` : `Observed · frame ${frame}`;
    this.viewer.caption.textContent = bitmap ? caption : `${caption} · the camera has no picture`;
    this.element.dataset.frame = String(frame);
    this.element.dataset.time = isFuture ? "future" : "observed";
    this.viewer.setImage(bitmap);
  }

  #cycleSpeed() {
    this.#speed = this.#speed === MAX_SPEED ? 1 : 2 * this.#speed;
    this.#speedLabel.textContent = `${this.#speed}×`;
  }

  #toggleAutoZoom() {
    this.#isAutoZoomEnabled = !this.#isAutoZoomEnabled;
    setPressed(this.zoomButton, this.#isAutoZoomEnabled);
    this.#applyZoom();
  }

  #applyZoom() {
    if (!this.#isAutoZoomEnabled || this.#focusBoxes.length === 0) return this.viewer.resetZoom();
    const { element, size } = this.viewer;
    const coordinatesByAxis = [0, 1].map((axis) => this.#focusBoxes.flatMap((box) => [box[axis], box[axis + 2]]));
    const minima = coordinatesByAxis.map((coordinates) => Math.min(...coordinates));
    const maxima = coordinatesByAxis.map((coordinates) => Math.max(...coordinates));
    const zoomLimits = maxima.map((max, axis) => GRID_SIZE / FOCUS_MARGIN_FACTOR / (max - minima[axis]));
    const zoom = Math.max(Math.min(size[0] / MIN_VISIBLE_WIDTH_PIXELS, ...zoomLimits), 1);
    /** @type {Point} */
    const fitScales = [element.clientWidth / size[0], element.clientHeight / size[1]];
    const center = mapPoint(fitScales, (fitScale, axis) => {
      const halfExtent = (GRID_SIZE / 2) * Math.min(fitScale / Math.min(...fitScales) / zoom, 1);
      return clampValue((maxima[axis] + minima[axis]) / 2, halfExtent, GRID_SIZE - halfExtent);
    });
    this.viewer.lookAt(this.pointToPixels(center), zoom);
  }
}

/**
 * The time of `frame` after the last observed frame.
 * @param {number} frame
 */
function getFutureSeconds(frame) {
  return (frame - LAST_OBSERVED_FRAME) / CLIP_FPS;
}

/** @param {number} frame */
function formatFrameLabel(frame) {
  if (KEY_FRAMES.includes(frame)) return `+${getFutureSeconds(frame)} s`;
  return frame === LAST_OBSERVED_FRAME ? "now" : String(frame);
}
