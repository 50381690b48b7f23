// The selected intersection, recording, camera and frame of the Priors and Calibration pages, and their controls.

/** @import { Recording, Size, Workspace } from "../types.js" */
/** @import { ImageViewer } from "../viewer.js" */

import { getJson } from "../api-client.js";
import { createElement, createSelect, setChildren, urlState } from "../dom.js";
import { loadFrame } from "../frame-loader.js";
import { clampValue } from "../geometry.js";
import { DIGIT_KEYS, registerKeyBindings } from "../keyboard.js";

/** @typedef {[first: number, last: number]} FrameRange */

export class FrameSelector {
  /**
   * By recording, then by camera.
   * @type {Map<string, Promise<Record<string, FrameRange | undefined>>>}
   */
  #frameRanges = new Map();
  /** @type {WeakMap<ImageViewer, {requestId: number, cameraId?: string, pendingLoad?: Promise<unknown>}>} */
  #viewerStates = new WeakMap();
  #slider = createElement("input", { type: "range", "aria-label": "Frame" });
  #timeLabel = createElement("span", { class: "muted time" });

  /**
   * @param {Workspace} workspace
   * @param {() => unknown} onChange Called when another recording, camera or frame is selected.
   */
  constructor({ intersections }, onChange) {
    this.intersection = findSelectedItem(intersections, "intersection");
    const { cameras, recordings } = this.intersection;
    this.recording = findSelectedItem(recordings, "recording");
    this.cameraId = findSelectedItem(cameras, "camera").id;
    this.frame = Math.max(Math.round(Number(urlState.get("frame"))) || 0, 0);
    this.onChange = onChange;
    this.#slider.oninput = () => this.updateSelection({ frame: Number(this.#slider.value) });
    this.#slider.onchange = () => this.#slider.blur();
    /** @param {string} recordingId */
    const selectRecording = (recordingId) =>
      this.updateSelection({ recording: recordings.find(({ id }) => id === recordingId) });
    this.dropdowns = [
      createSelect(
        "Intersection",
        intersections.map(({ id }) => id),
        this.intersection.id,
        openIntersection,
      ),
      recordings.length > 1 &&
        createSelect(
          "Recording",
          recordings.map(({ id }) => id),
          this.recording.id,
          selectRecording,
        ),
    ];
    this.scrubber = createElement("span", { class: "row scrubber" }, this.#slider, this.#timeLabel);
    registerKeyBindings("Views", [
      {
        keys: DIGIT_KEYS.slice(0, cameras.length),
        label: "Camera",
        handler: (key) => this.updateSelection({ cameraId: cameras[Number(key) - 1].id }),
      },
      { keys: ["[", "]"], label: "Previous, next camera", handler: (key) => this.#cycleCamera(key === "[" ? -1 : 1) },
      {
        keys: [",", "."],
        label: "A second back, on: to see under a vehicle",
        handler: (key) => this.#stepSeconds(key === "," ? -1 : 1),
        allowRepeat: true,
      },
    ]);
  }

  get queryParameters() {
    return { intersection: this.intersection.id, recording: this.recording.id };
  }

  /** @param {{recording?: Recording | undefined, cameraId?: string, frame?: number}} changes */
  updateSelection({ recording = this.recording, cameraId = this.cameraId, frame = this.frame }) {
    this.recording = recording;
    this.cameraId = cameraId;
    this.frame = Math.max(frame, 0);
    urlState.set({ ...this.queryParameters, camera: cameraId, frame: this.frame });
    this.onChange();
  }

  /**
   * Shows the selected frame of `cameraId`, from another recording if the selected one has no images of that camera. A
   * later call for the same `viewer` supersedes this one.
   * @param {ImageViewer} viewer
   * @param {string} cameraId
   * @param {Size} size
   * @param {number} [width] Downscale to this width, in pixels.
   */
  async showFrame(viewer, cameraId, size, width) {
    const viewerState = this.#viewerStates.get(viewer) ?? { requestId: 0 };
    this.#viewerStates.set(viewer, viewerState);
    viewerState.requestId++;
    const { requestId } = viewerState;
    if (viewerState.cameraId !== cameraId) {
      viewer.setImage(null, size);
      viewer.resetZoom();
    }
    viewerState.cameraId = cameraId;
    let bitmap = null;
    let captionSuffix = " · no pictures";
    for (const { id, fps, cameras } of [this.recording, ...this.intersection.recordings]) {
      const frameRange = cameras.includes(cameraId) && (await this.#getFrameRanges(id))[cameraId];
      if (!frameRange) continue;
      await viewerState.pendingLoad; // Dragging the slider requests one frame at a time.
      if (viewerState.requestId !== requestId) return;
      const frame = clampValue(this.frame, ...frameRange);
      if (cameraId === this.cameraId) {
        this.frame = frame;
        this.#updateScrubber(frameRange, fps);
      }
      const pendingLoad = loadFrame(
        { intersection: this.intersection.id, recording: id, camera: cameraId, width },
        frame,
      );
      viewerState.pendingLoad = pendingLoad.catch(() => null); // The next line reports the error.
      bitmap = await pendingLoad;
      captionSuffix = bitmap ? "" : " · not seen in this frame";
      break;
    }
    if (viewerState.cameraId !== cameraId) return;
    viewer.setImage(bitmap, size);
    setChildren(viewer.caption, cameraId + captionSuffix);
  }

  /** @param {number} direction 1 or -1. */
  #cycleCamera(direction) {
    const { cameras } = this.intersection;
    const index = cameras.findIndex(({ id }) => id === this.cameraId);
    this.updateSelection({ cameraId: cameras[(index + direction + cameras.length) % cameras.length].id });
  }

  /** @param {number} seconds */
  #stepSeconds(seconds) {
    this.updateSelection({ frame: this.frame + seconds * Math.ceil(this.recording.fps) });
  }

  /** @param {string} recording */
  #getFrameRanges(recording) {
    let frameRanges = this.#frameRanges.get(recording);
    if (!frameRanges) {
      frameRanges = getJson("priors/frames", { intersection: this.intersection.id, recording });
      frameRanges.catch(() => this.#frameRanges.delete(recording));
      this.#frameRanges.set(recording, frameRanges);
    }
    return frameRanges;
  }

  /**
   * @param {FrameRange} frameRange
   * @param {number} fps
   */
  #updateScrubber([min, max], fps) {
    Object.assign(this.#slider, { min, max, value: this.frame });
    setChildren(this.#timeLabel, `${(this.frame / fps).toFixed(1)} s`);
  }
}

/**
 * Returns the item whose id is in the URL under `parameterName`, or the first item.
 * @template {{id: string}} Item
 * @param {Item[]} items
 * @param {string} parameterName
 */
function findSelectedItem(items, parameterName) {
  return items.find(({ id }) => id === urlState.get(parameterName)) ?? items[0];
}

/** @param {string} intersection */
function openIntersection(intersection) {
  urlState.set({ intersection, recording: null, camera: null });
  location.reload();
}
