// Selecting and editing control points. An edit is displayed optimistically, and its errors follow from the solver.

/** @import { FrameSelector } from "../intersection/frame-selector.js" */
/** @import { PolledState } from "../intersection/polled-state.js" */
/** @import { Point } from "../types.js" */
/** @import { CalibrationState, ControlPoint, ImageKind, LensSettings, SurveyRow } from "./types.js" */

import { postJson, sendRequest } from "../api-client.js";
import { requireValue } from "../assertions.js";
import { promptForText, showToast } from "../dom.js";
import { addPoints, clampPoint, getDistance, roundPoint } from "../geometry.js";
import { generateEntryId } from "../intersection/polled-state.js";
import { parseNumberList } from "./table-parser.js";

/** The uncertainty of a position that is back-projected through another camera's calibration. */
const BACK_PROJECTION_DEVIATION_METERS = 0.15;
const MIN_RULER_LENGTH_PIXELS = 10;

export class ControlPointEditor {
  /** @type {string | null} */
  selectedId = null;
  /**
   * The image that the arrow keys act on.
   * @type {ImageKind}
   */
  activeImage = "view";
  /**
   * The endpoints clicked so far while a distance is being measured, and otherwise null.
   * @type {Point[] | null}
   */
  rulerPoints = null;

  /**
   * @param {PolledState<CalibrationState>} store
   * @param {FrameSelector} frameSelector
   * @param {() => void} onChange
   */
  constructor(store, frameSelector, onChange) {
    this.store = store;
    this.frameSelector = frameSelector;
    this.onChange = onChange;
  }

  get state() {
    return this.store.state;
  }

  get camera() {
    return this.state.cameras[this.frameSelector.cameraId];
  }

  get selectedPoint() {
    return this.state.points.find(({ id }) => id === this.selectedId);
  }

  /** The selected point's pixel in the active image. */
  get selectedPixel() {
    return this.selectedPoint && this.getPixel(this.selectedPoint, this.activeImage);
  }

  /**
   * @param {ControlPoint} point
   * @param {ImageKind} imageKind
   */
  getPixel(point, imageKind) {
    return imageKind === "view" ? this.camera.clicks[point.id] : point.spot;
  }

  /**
   * @param {string | null} id
   * @param {ImageKind} imageKind
   */
  selectPoint(id, imageKind = this.activeImage) {
    this.selectedId = id;
    this.activeImage = imageKind;
    this.rulerPoints = null;
    this.onChange();
  }

  /**
   * Selects the next point that satisfies `predicate`, wrapping around.
   * @param {number} direction 1 or -1.
   * @param {(point: ControlPoint) => boolean} predicate
   */
  selectNextPoint(direction, predicate = () => true) {
    const points = direction < 0 ? this.state.points.toReversed() : this.state.points;
    const startIndex = points.findIndex(({ id }) => id === this.selectedId) + 1;
    const nextPoint = [...points.slice(startIndex), ...points.slice(0, startIndex)].find(predicate);
    this.selectPoint(nextPoint?.id ?? null, "view");
  }

  selectLargestError() {
    const errors = Object.entries(this.camera.errors).sort(([, a], [, b]) => (b ?? Infinity) - (a ?? Infinity));
    this.selectPoint(errors.at(0)?.[0] ?? null, "view");
  }

  /**
   * Assigns `pixel` to the selected point if that has none in the image, and otherwise to a new point.
   * @param {ImageKind} imageKind
   * @param {Point} pixel
   */
  addClick(imageKind, pixel) {
    if (this.selectedPoint && !this.getPixel(this.selectedPoint, imageKind)) return this.setPixel(imageKind, pixel);
    const usedNumbers = this.state.points.map(({ name }) => Number(name)).filter(Number.isSafeInteger);
    const point = { id: generateEntryId(), name: String(Math.max(0, ...usedNumbers) + 1) };
    this.state.points.push(point);
    this.selectedId = point.id;
    return this.setPixel(imageKind, pixel, { [`point/${point.id}`]: { kind: "point", name: point.name } });
  }

  /**
   * Sets the selected point's pixel in one image.
   * @param {ImageKind} imageKind
   * @param {Point | null} position Null removes the point from that image.
   * @param {Record<string, unknown>} extraEntries Saved in the same edit.
   */
  setPixel(imageKind, position, extraEntries = {}) {
    const { camera } = this;
    const point = requireValue(this.selectedPoint, "a selected point");
    const aerial = imageKind === "aerial" ? requireValue(this.state.aerial, "an aerial image") : null;
    const pixel = position && roundPoint(clampPoint(position, (aerial ?? camera).size));
    if (aerial) point.spot = pixel;
    else camera.clicks[point.id] = pixel;
    this.selectPoint(point.id, imageKind);
    const fields = aerial ? { kind: "spot", picture: aerial.picture } : { kind: "click", image_size: camera.size };
    const key = aerial ? `spot/${point.id}` : `click/${point.id}/${this.frameSelector.cameraId}`;
    return this.store.saveEntries({ ...extraEntries, [key]: pixel && { ...fields, pixel } });
  }

  /**
   * Moves the selected point in the active image.
   * @param {Point} offset In image pixels.
   */
  movePoint(offset) {
    return this.setPixel(this.activeImage, addPoints(requireValue(this.selectedPixel, "a selected pixel"), offset));
  }

  /**
   * Whether the selected point consists only of a click in this camera, and `target` has no click there.
   * @param {ControlPoint} target
   */
  canMergeInto(target) {
    const { selectedPoint, camera, state } = this;
    if (!selectedPoint || selectedPoint.typed) return false;
    const clickedCameras = Object.values(state.cameras).filter(({ clicks }) => clicks[selectedPoint.id]);
    return clickedCameras.length === 1 && clickedCameras[0] === camera && !camera.clicks[target.id];
  }

  /**
   * Transfers the selected point's click to `target`, and deletes the selected point.
   * @param {ControlPoint} target
   */
  mergeInto(target) {
    const { camera, state, frameSelector } = this;
    const id = requireValue(this.selectedId, "a selected point");
    state.points = state.points.filter((point) => point.id !== id);
    this.selectedId = target.id;
    const deletions = { [`point/${id}`]: null, [`click/${id}/${frameSelector.cameraId}`]: null };
    return this.setPixel("view", camera.clicks[id] ?? null, deletions);
  }

  /** Deletes the selected point from every image. */
  deletePoint() {
    const { state } = this;
    const id = requireValue(this.selectedId, "a selected point");
    const cameraIds = Object.keys(state.cameras).filter((cameraId) => state.cameras[cameraId].clicks[id]);
    const keys = [
      `point/${id}`,
      `place/${id}`,
      `spot/${id}`,
      ...cameraIds.map((cameraId) => `click/${id}/${cameraId}`),
    ];
    state.points = state.points.filter((point) => point.id !== id);
    this.selectPoint(null);
    return this.store.saveEntries(Object.fromEntries(keys.map((key) => [key, null])));
  }

  /**
   * @param {string} id
   * @param {string} name An empty name is ignored.
   */
  renamePoint(id, name) {
    return name ? this.store.saveEntries({ [`point/${id}`]: { kind: "point", name } }) : this.onChange();
  }

  /**
   * @param {string} id
   * @param {string} text "x, y", "x, y, z" or "z", in meters. Empty text clears the coordinates.
   */
  setCoordinates(id, text) {
    const values = parseNumberList(text, [1, 2, 3], "x, y or x, y, z in metres, or z alone");
    const xy = values.length > 1 ? values.slice(0, 2) : null;
    const z = values.at(xy ? 2 : 0) ?? null;
    return this.store.saveEntries({ [`place/${id}`]: values.length > 0 ? { kind: "place", xy, z } : null });
  }

  /**
   * Updates the points whose names match `rows`, creates the others, and selects the first.
   * @param {SurveyRow[]} rows
   */
  importSurvey(rows) {
    /** @type {Record<string, unknown>} */
    const entries = {};
    for (const [index, { name, xy, z }] of rows.entries()) {
      const id = this.state.points.find((point) => point.name === name)?.id ?? generateEntryId();
      entries[`point/${id}`] = { kind: "point", name };
      entries[`place/${id}`] = { kind: "place", xy, z };
      if (index === 0) this.selectedId = id;
    }
    return this.store.saveEntries(entries);
  }

  /** Sets the selected point's coordinates by back-projecting its click through the manifest's calibration. */
  async backProjectPoint() {
    const { selectedId: id, camera, frameSelector } = this;
    const pixel = id && camera.clicks[id];
    if (!pixel) return showToast("Click the point in this view first.");
    /** @type {number[][]} */
    const [[x, y, z]] = await postJson(
      "priors/lift",
      { ...frameSelector.queryParameters, camera: frameSelector.cameraId },
      [pixel],
    );
    return this.store.saveEntries({
      [`place/${id}`]: { kind: "place", xy: [x, y], z, deviation: BACK_PROJECTION_DEVIATION_METERS },
    });
  }

  /** @param {Partial<LensSettings>} changes */
  updateLens(changes) {
    Object.assign(this.camera.lens, changes);
    return this.store.saveEntries({ [`lens/${this.frameSelector.cameraId}`]: this.camera.lens });
  }

  /** @param {File} file */
  async uploadAerialImage(file) {
    const response = await sendRequest("calibration/aerial", {}, { method: "POST", body: file });
    await this.store.saveEntries({ aerial: await response.json() });
    if (!this.state.metresPerPixel) this.startRuler();
  }

  startRuler() {
    this.selectedId = null;
    this.rulerPoints = [];
    this.onChange();
  }

  /**
   * Adds an endpoint to the ruler. After the second, prompts for the distance and sets the aerial image's scale.
   * @param {Point} pixel
   */
  async addRulerPoint(pixel) {
    const rulerPoints = requireValue(this.rulerPoints, "an active ruler");
    rulerPoints.push(roundPoint(pixel));
    this.onChange();
    if (rulerPoints.length < 2) return;
    try {
      const lengthPixels = getDistance(rulerPoints[0], rulerPoints[1]);
      if (lengthPixels < MIN_RULER_LENGTH_PIXELS)
        return showToast("Those two points are too near each other to give a scale.");
      const text = await promptForText("Metres between the two points", {
        helpText: "The longer the distance, the better the scale.",
      });
      const meters = parseNumberList(text?.replace(/\s*m$/, "") ?? "", [1], "a number of metres, such as 42.5").at(0);
      if (meters !== undefined) await this.setScale(meters / lengthPixels, rulerPoints);
    } finally {
      if (this.rulerPoints === rulerPoints) this.selectPoint(null);
    }
  }

  /**
   * @param {number | undefined} metersPerPixel Undefined deletes the scale.
   * @param {Point[] | null} ruler The endpoints that it was measured between.
   */
  setScale(metersPerPixel, ruler = null) {
    if (metersPerPixel === undefined) return this.store.saveEntries({ scale: null });
    if (metersPerPixel <= 0) throw new Error("A scale must be more than zero.");
    const { picture } = requireValue(this.state.aerial, "an aerial image");
    return this.store.saveEntries({ scale: { kind: "scale", picture, metres_per_pixel: metersPerPixel, ruler } });
  }
}
