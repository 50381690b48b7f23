// Edits to tracks. The server converts a track's name to a stable reference before it stores an edit.

/** @import { EditEvent, Point } from "../types.js" */
/** @import { TrackSession } from "./session.js" */
/** @import { CuboidGeometry, Dimension, EditBody, TracksOverview, TrackSummary } from "./types.js" */

import { requireValue } from "../assertions.js";
import { showToast } from "../dom.js";
import { EditLog } from "../edit-queue.js";
import { clampValue, getDistance } from "../geometry.js";

export const CATEGORIES = ["car", "truck", "bus", "motorcycle", "bicycle", "pedestrian"];
/** @type {Dimension[]} */
export const DIMENSIONS = ["length", "width", "height"];
// The server enforces the same limits.
export const MIN_DIMENSION_METERS = 0.1;
export const MAX_DIMENSION_METERS = 60;
// Merge candidates are ranked by a cost in meters.
const TIME_GAP_COST_METERS_PER_SECOND = 5;
const SAME_FRAME_DISTANCE_WEIGHT = 5;
const CATEGORY_MISMATCH_COST_METERS = 15;
const MAX_MERGE_COST_METERS = 30;

export class TrackEditor {
  /**
   * Set while the page waits for a click.
   * @type {"add" | "merge" | null}
   */
  mode = null;
  newTrackCategory = CATEGORIES[0];
  /** @type {TrackSummary[]} */
  #mergeCandidates = [];
  #isProjecting = false;

  /** @param {TrackSession} session */
  constructor(session) {
    this.session = session;
    /** @type {EditLog<EditBody, TracksOverview>} */
    this.correctionLog = new EditLog("tracks/corrections", session.recordingIds, (overview, event) =>
      this.#handleSavedEdit(overview, event),
    );
    /** @type {EditLog<EditBody, TracksOverview>} */
    this.verificationLog = new EditLog("tracks/marks", session.recordingIds, (overview, event) =>
      this.#handleSavedEdit(overview, event),
    );
    session.addListener(["overview"], () => {
      this.correctionLog.setHeads(session.overview.heads.corrections);
      this.verificationLog.setHeads(session.overview.heads.marks);
    });
    session.addListener(["selection"], () => {
      if (this.mode === "merge" && !session.selectedName) this.setMode(null);
    });
  }

  /** In merge mode, the track that Enter merges into the selected one. */
  get mergeCandidate() {
    return this.#mergeCandidates.at(0);
  }

  /** @param {"add" | "merge" | null} mode */
  setMode(mode) {
    this.mode = mode;
    this.#mergeCandidates = mode === "merge" ? this.#rankMergeCandidates() : [];
    this.session.emitEvent("options");
  }

  /**
   * Selects the clicked track, or merges it in merge mode.
   * @param {string | null | undefined} trackName Null or undefined if the click hit no track.
   */
  handleTrackClick(trackName) {
    if (this.mode !== "merge") {
      this.session.selectTrack(trackName ?? null);
    } else if (trackName && trackName !== this.session.selectedName) {
      this.setMode(null);
      this.editSelectedTrack("merge", { other: trackName });
    }
  }

  cycleMergeCandidate() {
    this.#mergeCandidates.push(...this.#mergeCandidates.splice(0, 1));
    this.session.emitEvent("options");
  }

  /** @param {Point} position In meters. */
  addTrack([x, y]) {
    this.setMode(null);
    return this.#saveEdit(this.correctionLog, { kind: "add", category: this.newTrackCategory, x, y });
  }

  /**
   * @param {string} kind
   * @param {Record<string, unknown>} fields
   */
  editSelectedTrack(kind, fields = {}) {
    return this.#saveEdit(this.correctionLog, { kind, track: this.session.selectedName, ...fields });
  }

  /**
   * Sets the selected track's category, or the new track's in add mode.
   * @param {string} category
   */
  setCategory(category) {
    if (this.mode === "add") {
      this.newTrackCategory = category;
      this.session.emitEvent("options");
    } else if (category !== this.session.selectedTrack?.category) {
      this.editSelectedTrack("relabel", { category });
    }
  }

  toggleObservable() {
    return this.editSelectedTrack("observe", { observable: this.#cuboid.observable === false });
  }

  approveTrack() {
    const { selectedName: track, overview } = this.session;
    const isQueued = overview.queue.some((entry) => entry.track === track && !entry.done);
    if (isQueued) this.#saveEdit(this.verificationLog, { kind: "approve", track });
  }

  /**
   * Returns whether an edit was submitted. A frame that is not displayed yet cannot be verified.
   * @param {boolean} isVerified
   */
  setFrameVerified(isVerified) {
    const { displayed, requestedFrame, overview } = this.session;
    if (!overview.region) {
      showToast("Only cuboids are evaluated, and no camera here has a calibration.");
      return false;
    }
    if (displayed?.frame !== requestedFrame || (!isVerified && !overview.verified[requestedFrame])) return false;
    this.#saveEdit(this.verificationLog, { kind: isVerified ? "verify" : "unverify" });
    return true;
  }

  /**
   * Displays the selected cuboid with `changes` applied. `commitPreview` saves them.
   * @param {Partial<CuboidGeometry>} changes
   */
  updatePreview(changes) {
    const { session } = this;
    const cuboid = this.#cuboid;
    const { frame } = requireValue(session.displayed, "a displayed frame");
    const unsavedFields =
      cuboid === session.preview && !session.preview.isSubmitted ? session.preview.changedFields : [];
    const changedFields = [...unsavedFields, ...Object.keys(changes)];
    const preview = { ...cuboid, ...changes, frame, changedFields, isPlaceholder: false, isSubmitted: false };
    for (const dimension of DIMENSIONS)
      preview[dimension] = clampValue(preview[dimension], MIN_DIMENSION_METERS, MAX_DIMENSION_METERS);
    session.preview = preview;
    session.emitEvent("preview");
    this.#projectPreview();
  }

  async commitPreview() {
    const { session } = this;
    const { preview } = session;
    if (!preview || preview.isSubmitted) return;
    preview.isSubmitted = true;
    const { track, frame, x, y, yaw, changedFields } = preview;
    /** @param {string} field */
    const isDimension = (field) => DIMENSIONS.some((dimension) => dimension === field);
    const edits = [];
    if (changedFields.some(isDimension))
      edits.push({ kind: "resize", size: DIMENSIONS.map((dimension) => preview[dimension]) });
    if (!changedFields.every(isDimension)) edits.push({ kind: "move", x, y, yaw });
    try {
      await Promise.all(edits.map((edit) => this.#saveEdit(this.correctionLog, { ...edit, track, frame })));
    } finally {
      session.loadRequestedFrame();
    }
  }

  /**
   * @param {number} forwardMeters
   * @param {number} leftMeters
   * @param {number} yawRadians Counterclockwise.
   */
  moveCuboid(forwardMeters, leftMeters, yawRadians) {
    const { x, y, yaw } = this.#cuboid;
    const cos = Math.cos(yaw);
    const sin = Math.sin(yaw);
    this.updatePreview({
      x: x + forwardMeters * cos - leftMeters * sin,
      y: y + forwardMeters * sin + leftMeters * cos,
      yaw: yaw + yawRadians,
    });
  }

  /**
   * @param {Dimension} dimension
   * @param {number} deltaMeters
   */
  resizeCuboid(dimension, deltaMeters) {
    this.updatePreview({ [dimension]: this.#cuboid[dimension] + deltaMeters });
  }

  get #cuboid() {
    return requireValue(this.session.selectedCuboid, "a selected cuboid");
  }

  /**
   * @param {EditLog<EditBody, TracksOverview>} editLog
   * @param {EditBody} body
   */
  #saveEdit(editLog, body) {
    return editLog.saveEdit({ basis: this.session.overview.basis, frame: this.session.requestedFrame, ...body });
  }

  /**
   * @param {TracksOverview} overview
   * @param {EditEvent<EditBody>} event
   */
  #handleSavedEdit(overview, { body, action }) {
    const { session } = this;
    session.applyOverview(overview);
    if (!body) return;
    if (action !== "save") {
      // Display the frame and the track that the undo or redo affected.
      session.seekToFrame(requireValue(body.frame, "the edit's frame"));
      if (body.track && session.getTrack(body.track)) session.selectTrack(body.track);
    } else if (body.kind === "add" || body.kind === "split") {
      session.selectTrack(overview.made ?? null);
    }
  }

  /** Has the server project the preview into each camera. At most one request is in flight. */
  async #projectPreview() {
    const { session } = this;
    if (this.#isProjecting) return;
    this.#isProjecting = true;
    try {
      let requested = null;
      while (session.preview && session.preview !== requested) {
        requested = session.preview;
        const wires = await session.fetchWireframes(requested);
        if (session.preview?.track === requested.track && session.preview.frame === requested.frame)
          session.preview.wires = wires;
        session.emitEvent("preview");
      }
    } finally {
      this.#isProjecting = false;
    }
  }

  /** Returns the tracks that start near the selected track's end, end near its start, or overlap it in this frame. */
  #rankMergeCandidates() {
    const { selectedCuboid: cuboid, displayed, overview, fps } = this.session;
    const track = requireValue(this.session.selectedTrack, "a selected track");
    /**
     * @param {TrackSummary} earlier
     * @param {TrackSummary} later
     */
    const computeGapCost = (earlier, later) =>
      (TIME_GAP_COST_METERS_PER_SECOND * Math.abs(later.first - earlier.last)) / fps +
      getDistance(earlier.end, later.start);
    /** @param {TrackSummary} other */
    const computeMergeCost = (other) => {
      const otherCuboid = displayed?.cuboids.find((candidate) => candidate.track === other.name);
      const overlapCost =
        cuboid && !cuboid.isPlaceholder && otherCuboid
          ? SAME_FRAME_DISTANCE_WEIGHT * Math.hypot(otherCuboid.x - cuboid.x, otherCuboid.y - cuboid.y)
          : Infinity;
      const categoryCost = other.category === track.category ? 0 : CATEGORY_MISMATCH_COST_METERS;
      return Math.min(computeGapCost(track, other), computeGapCost(other, track), overlapCost) + categoryCost;
    };
    return overview.tracks
      .filter((other) => other !== track && other.camera === track.camera)
      .map((other) => ({ other, cost: computeMergeCost(other) }))
      .filter(({ cost }) => cost < MAX_MERGE_COST_METERS)
      .sort((a, b) => a.cost - b.cost)
      .map(({ other }) => other);
  }
}
