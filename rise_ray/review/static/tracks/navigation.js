// Navigation within a recording: by time, along the selected track, through the evaluation sample and the queue.

/** @import { TrackSession } from "./session.js" */

import { promptForText, showToast } from "../dom.js";

/** A `direction` is 1 for forward and -1 for backward. */
export class TrackNavigator {
  /**
   * Identifies the running playback loop, and is null while paused.
   * @type {symbol | null}
   */
  #playbackToken = null;
  /** @type {string | null} */
  #lastInspectedName = null;

  /** @param {TrackSession} session */
  constructor(session) {
    this.session = session;
  }

  get isPlaying() {
    return this.#playbackToken !== null;
  }

  /** @param {number} frameDelta */
  stepFrames(frameDelta) {
    const frame = this.session.requestedFrame + frameDelta;
    const framesToPrefetch = [1, 2, 3].map((stepCount) => frame + stepCount * frameDelta);
    return this.#pauseAndSeek(frame, framesToPrefetch);
  }

  /**
   * Seeks to the nearest of `frames` in `direction`. Returns whether there was one.
   * @param {number[]} frames In ascending order.
   * @param {number} direction
   */
  seekToNearest(frames, direction) {
    const candidates = frames.filter((frame) => direction * (frame - this.session.requestedFrame) > 0);
    if (candidates.length === 0) return false;
    if (direction < 0) candidates.reverse();
    this.#pauseAndSeek(candidates[0], candidates.slice(1, 3));
    return true;
  }

  /** @param {number} direction */
  seekToSampledFrame(direction) {
    return this.seekToNearest(this.session.overview.sample.flat(), direction);
  }

  /**
   * Seeks to the first or last frame of the selected track, or of the recording if no track is selected.
   * @param {number} direction
   */
  seekToEnd(direction) {
    const { selectedTrack: track, overview } = this.session;
    const [firstFrame, lastFrame] = track ? [track.first, track.last] : overview.frames;
    return this.#pauseAndSeek(direction > 0 ? lastFrame : firstFrame);
  }

  async promptForFrame() {
    const text = await promptForText("Go to frame", { helpText: "A frame's number, or seconds as in 12.5s." });
    if (!text) return;
    const [, value, secondsSuffix] = text.replace(",", ".").match(/^(\d+(?:\.\d+)?) *(s?)$/i) ?? [];
    if (value) await this.#pauseAndSeek(Number(value) * (secondsSuffix ? this.session.fps : 1));
    else showToast("Type a frame's number, or seconds as in 12.5s.");
  }

  /** Playback skips no frame, so it is slower than real time when frames load slowly. */
  async togglePlayback() {
    if (this.isPlaying) return this.#pausePlayback();
    const { session } = this;
    const token = Symbol("playback");
    this.#playbackToken = token;
    session.emitEvent("options");
    while (this.#playbackToken === token) {
      const frameInterval = new Promise((resolve) => setTimeout(resolve, 1000 / session.fps));
      try {
        await Promise.all([session.seekToFrame(session.requestedFrame + 1), frameInterval]);
      } catch (error) {
        this.#pausePlayback();
        throw error;
      }
      if (session.requestedFrame === session.clampFrame(Infinity)) this.#pausePlayback();
    }
  }

  /**
   * Seeks to `frame`, selects the track, and makes every view follow it.
   * @param {string} trackName
   * @param {number} frame
   */
  async inspectTrack(trackName, frame) {
    const { session } = this;
    this.#lastInspectedName = trackName;
    this.#pauseAndSeek(frame);
    await session.selectTrack(session.getTrack(trackName) ? trackName : null);
    session.toggleOption("follow", Boolean(session.selectedName));
  }

  /**
   * Inspects the next unreviewed track of the queue in `direction`. Only forward steps wrap around.
   * @param {number} direction
   */
  stepQueue(direction) {
    const { queue } = this.session.overview;
    const index = queue.findIndex(({ track }) => track === (this.session.selectedName ?? this.#lastInspectedName));
    const precedingEntries = queue.slice(0, Math.max(index, 0));
    const candidates = direction > 0 ? [...queue.slice(index + 1), ...precedingEntries] : precedingEntries.toReversed();
    const entry = candidates.find(({ done }) => !done);
    if (entry) return this.inspectTrack(entry.track, entry.frame);
    return showToast(
      direction > 0 ? "No other track is left in the queue." : "This is the top of the queue.",
      "success",
    );
  }

  /**
   * Selects the next track in `direction` among those of the current frame.
   * @param {number} direction
   */
  cycleTrack(direction) {
    const { session } = this;
    const { requestedFrame } = session;
    const tracks = session.overview.tracks.filter(
      ({ first, last }) => first <= requestedFrame && requestedFrame <= last,
    );
    const index = tracks.findIndex(({ name }) => name === session.selectedName);
    const nextTrack = tracks.at((direction > 0 ? index + 1 : Math.max(index, 0) - 1) % tracks.length);
    if (nextTrack) session.selectTrack(nextTrack.name);
  }

  /**
   * @param {number} frame
   * @param {number[]} [framesToPrefetch]
   */
  #pauseAndSeek(frame, framesToPrefetch) {
    this.#pausePlayback();
    return this.session.seekToFrame(frame, framesToPrefetch);
  }

  #pausePlayback() {
    if (!this.isPlaying) return;
    this.#playbackToken = null;
    this.session.emitEvent("options");
  }
}
