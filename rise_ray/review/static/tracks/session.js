// The page's state: a recording's tracks, the displayed frame and the selection.

/** @import { Cuboid, CuboidGeometry, CuboidPreview, DisplayOption, FrameResponse, LoadedFrame, RecordingIds, SessionEvent, TracksOverview, Trajectory, Wireframes } from "./types.js" */

import { getJson, postJson } from "../api-client.js";
import { urlState } from "../dom.js";
import { hasPendingEdits } from "../edit-queue.js";
import { loadFrame } from "../frame-loader.js";

const MAX_CACHED_FRAMES = 120;
/** Browsers limit how often a page may change its URL. */
const URL_DEBOUNCE_MS = 300;

export class TrackSession {
  requestedFrame = 0;
  /**
   * Replaced atomically, once the data and all images of a frame have loaded.
   * @type {LoadedFrame | null}
   */
  displayed = null;
  /** @type {string | null} */
  selectedName = null;
  /**
   * The selected track's trajectory.
   * @type {Trajectory | null}
   */
  trajectory = null;
  /**
   * The selected cuboid while it is being edited, until the stored edit has loaded.
   * @type {CuboidPreview | null}
   */
  preview = null;
  options = { masks: true, cuboids: true, follow: false };
  /**
   * By camera, the width at which to fetch images. Null means full resolution.
   * @type {Record<string, number | null>}
   */
  imageWidths = {};
  #tracksByName;
  /** @type {{events: SessionEvent[], listener: () => unknown}[]} */
  #listeners = [];
  /** @type {Map<number, Promise<FrameResponse>>} */
  #frameCache = new Map();
  /** @type {number[]} */
  #framesToPrefetch = [];
  /** @type {Promise<void> | null} */
  #activeLoad = null;
  #isLoadRequested = false;
  /** @type {(Cuboid & {frame: number}) | null} */
  #placeholder = null;
  #urlTimer = 0;

  /**
   * @param {RecordingIds} recordingIds
   * @param {number} fps
   * @param {TracksOverview} overview
   */
  constructor(recordingIds, fps, overview) {
    this.recordingIds = recordingIds;
    this.fps = fps;
    this.overview = overview;
    this.#tracksByName = indexTracksByName(overview);
  }

  /**
   * @param {SessionEvent[]} events
   * @param {() => unknown} listener
   */
  addListener(events, listener) {
    this.#listeners.push({ events, listener });
  }

  /** @param {SessionEvent} event */
  emitEvent(event) {
    for (const { events, listener } of this.#listeners) {
      if (events.includes(event)) listener();
    }
  }

  /**
   * @param {number} frame
   * @param {string | null} trackName
   */
  async showInitialFrame(frame, trackName) {
    this.requestedFrame = this.clampFrame(frame);
    this.emitEvent("overview");
    this.selectTrack(this.getTrack(trackName) ? trackName : null);
    await this.seekToFrame(this.requestedFrame);
  }

  /** @param {string | null} name */
  getTrack(name) {
    return name === null ? undefined : this.#tracksByName.get(name);
  }

  get selectedTrack() {
    return this.getTrack(this.selectedName);
  }

  /**
   * The selected track's cuboid in the displayed frame. Outside the track's frames, it is a placeholder.
   * @returns {Cuboid | null}
   */
  get selectedCuboid() {
    const { preview, displayed, selectedName } = this;
    /** @param {(Cuboid & {frame: number}) | null} cuboid */
    const isCurrent = (cuboid) => cuboid?.track === selectedName && cuboid.frame === displayed?.frame;
    if (isCurrent(preview)) return preview;
    const storedCuboid = displayed?.cuboids.find(({ track }) => track === selectedName);
    return storedCuboid ?? (isCurrent(this.#placeholder) ? this.#placeholder : null);
  }

  /** The cuboids to draw in the displayed frame, with the selected one last. */
  get visibleCuboids() {
    const { displayed, options, selectedName, selectedCuboid } = this;
    const cuboids = options.cuboids && displayed ? displayed.cuboids.filter(({ track }) => track !== selectedName) : [];
    if (selectedCuboid) cuboids.push(selectedCuboid);
    return cuboids.filter(({ track }) => this.#tracksByName.has(track));
  }

  /**
   * Rounds `frame`, and clamps it to the recording.
   * @param {number} frame
   */
  clampFrame(frame) {
    const [firstFrame, endFrame] = this.overview.frames;
    return Math.max(firstFrame, Math.min(Math.round(frame) || 0, endFrame - 1));
  }

  /**
   * Resolves when the most recently requested frame is displayed.
   * @param {number} frame
   * @param {number[]} framesToPrefetch
   */
  seekToFrame(frame, framesToPrefetch = [frame + 1, frame + 2, frame + 3]) {
    this.requestedFrame = this.clampFrame(frame);
    this.#framesToPrefetch = framesToPrefetch.filter((candidate) => candidate === this.clampFrame(candidate));
    return this.loadRequestedFrame();
  }

  /** @param {string | null} name */
  selectTrack(name) {
    if (name !== this.selectedName) {
      this.selectedName = name;
      this.trajectory = null;
      this.preview = null;
    }
    if (!name) this.options.follow = false;
    this.emitEvent("selection");
    return this.loadRequestedFrame();
  }

  /**
   * @param {DisplayOption} option
   * @param {boolean} value
   */
  toggleOption(option, value = !this.options[option]) {
    this.options[option] = value;
    this.emitEvent("options");
  }

  /** Runs one load at a time. Of the frames requested during a load, only the last is loaded next. */
  loadRequestedFrame() {
    this.#isLoadRequested = true;
    this.#activeLoad ??= this.#runLoadLoop();
    return this.#activeLoad;
  }

  async refreshOverview() {
    const previous = this.overview;
    /** @type {TracksOverview | null} */
    const overview = await getJson("tracks", { ...this.recordingIds, stamp: previous.stamp });
    // A preview hides other reviewers' edits to its cuboid, so its own edit must not be causally after them.
    if (overview?.stamp && this.overview === previous && !hasPendingEdits() && !this.preview)
      await this.applyOverview(overview);
  }

  /** @param {TracksOverview} overview */
  applyOverview(overview) {
    if (overview.basis !== this.overview.basis) return this.#reloadPage();
    if (overview.version !== this.overview.version) {
      this.#frameCache.clear();
      this.trajectory = null;
    }
    this.overview = overview;
    this.#tracksByName = indexTracksByName(overview);
    this.emitEvent("overview");
    return this.selectTrack(this.selectedTrack ? this.selectedName : null);
  }

  /**
   * Projects a cuboid that is not stored into each camera.
   * @param {CuboidGeometry & {track: string, frame: number}} cuboid
   * @returns {Promise<Wireframes>}
   */
  fetchWireframes({ track, frame, x, y, yaw, length, width, height }) {
    return postJson("tracks/preview", this.recordingIds, { track, frame, x, y, yaw, size: [length, width, height] });
  }

  /** The recording was tracked again, so its track numbers, frames and cameras may all have changed. */
  #reloadPage() {
    if (hasPendingEdits()) return;
    clearTimeout(this.#urlTimer);
    urlState.set({ frame: this.requestedFrame, track: null });
    location.reload();
  }

  async #runLoadLoop() {
    try {
      while (this.#isLoadRequested) await this.#loadAndDisplayFrame();
    } finally {
      this.#activeLoad = null;
    }
  }

  async #loadAndDisplayFrame() {
    this.#isLoadRequested = false;
    const { requestedFrame: frame, selectedName, overview } = this;
    const [loadedFrame, trajectory] = await Promise.all([this.#fetchFrame(frame), this.#fetchSelectedTrajectory()]);
    const placeholder = await this.#fetchPlaceholder(frame, selectedName, trajectory);
    if (overview.version !== this.overview.version) return;
    if (selectedName === this.selectedName) {
      this.trajectory = trajectory;
      this.#placeholder = placeholder;
    }
    if (this.preview?.isSubmitted && !hasPendingEdits()) this.preview = null;
    this.displayed = loadedFrame;
    this.emitEvent("frame");
    this.#scheduleUrlUpdate();
    // Prefetch only after this frame is painted: with few cores, the server would compete with the renderer.
    requestAnimationFrame(() => requestAnimationFrame(() => this.#prefetchFrames()));
  }

  /** @returns {Promise<Trajectory> | Trajectory | null} */
  #fetchSelectedTrajectory() {
    if (!this.selectedName) return null;
    return this.trajectory ?? getJson("tracks/path", { ...this.recordingIds, track: this.selectedName });
  }

  #prefetchFrames() {
    if (this.#activeLoad) return;
    // A failed frame is not cached, so the load that needs it repeats the request and reports the error.
    for (const frame of this.#framesToPrefetch) this.#fetchFrame(frame).catch(() => null);
  }

  /**
   * @param {number} frame
   * @returns {Promise<LoadedFrame>}
   */
  async #fetchFrame(frame) {
    const { recordingIds, imageWidths, overview } = this;
    let pendingResponse = this.#frameCache.get(frame);
    if (!pendingResponse) {
      pendingResponse = getJson("tracks/frame", { ...recordingIds, frame });
      pendingResponse.catch(() => this.#frameCache.delete(frame));
      this.#frameCache.set(frame, pendingResponse);
      const [oldestFrame] = this.#frameCache.keys();
      if (this.#frameCache.size > MAX_CACHED_FRAMES) this.#frameCache.delete(oldestFrame);
    }
    const cameraIds = Object.keys(overview.cameras).filter((camera) => overview.cameras[camera].pictures);
    const pendingBitmaps = cameraIds.map((camera) =>
      loadFrame({ ...recordingIds, camera, width: imageWidths[camera] }, frame),
    );
    const [response, ...bitmaps] = await Promise.all([pendingResponse, ...pendingBitmaps]);
    return { ...response, frame, bitmaps: new Map(cameraIds.map((camera, index) => [camera, bitmaps[index]])) };
  }

  /**
   * Returns the track's pose at its nearer end if `frame` is outside the track, and otherwise null.
   * @param {number} frame
   * @param {string | null} trackName
   * @param {Trajectory | null} trajectory
   */
  async #fetchPlaceholder(frame, trackName, trajectory) {
    const track = this.getTrack(trackName);
    if (!track || !trajectory || track.flat || (frame >= track.first && frame <= track.last)) return null;
    const { x, y, yaw, length, width, height } = trajectory;
    const index = frame < track.first ? 0 : x.length - 1;
    const cuboid = { track: track.name, frame, x: x[index], y: y[index], yaw: yaw[index], length, width, height };
    return { ...cuboid, isPlaceholder: true, wires: await this.fetchWireframes(cuboid) };
  }

  #scheduleUrlUpdate() {
    clearTimeout(this.#urlTimer);
    this.#urlTimer = setTimeout(
      () => urlState.set({ frame: this.requestedFrame, track: this.selectedName }),
      URL_DEBOUNCE_MS,
    );
  }
}

/** @param {TracksOverview} overview */
function indexTracksByName({ tracks }) {
  return new Map(tracks.map((track) => [track.name, track]));
}
