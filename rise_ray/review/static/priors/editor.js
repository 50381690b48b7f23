// The selection, the shape that is being drawn, and each edit to a shape.

/** @import { FrameSelector } from "../intersection/frame-selector.js" */
/** @import { PolledState } from "../intersection/polled-state.js" */
/** @import { Point, Size } from "../types.js" */
/** @import { Polyline, PriorShape, PriorsState, ProjectedShape, VertexIndex } from "./types.js" */

import { postJson } from "../api-client.js";
import { isDefined, requireValue } from "../assertions.js";
import { showToast } from "../dom.js";
import { createSerialQueue } from "../edit-queue.js";
import {
  addPoints,
  clampPoint,
  getDistance,
  getMidpoint,
  isInsideImage,
  roundPoint,
  subtractPoints,
} from "../geometry.js";
import { generateEntryId } from "../intersection/polled-state.js";
import { inferLaneAttributes, makeUniqueName, reverseLane } from "./lanes.js";
import {
  computeBounds,
  getProjectedShape,
  getProjectedShapes,
  translateLines,
  translateShape,
} from "./projected-shapes.js";
import { MOVEMENTS, SHAPE_KINDS } from "./shape-kinds.js";

/** A click this close to the draft's last point, or to a polygon's first, finishes the line. */
const FINISH_RADIUS_PIXELS = 4;

export class ShapeEditor {
  /**
   * The kind of shape that clicks draw, or null if they select.
   * @type {string | null}
   */
  tool = null;
  /**
   * The lines of the shape that is being drawn, in pixels.
   * @type {Point[][]}
   */
  draftLines = [[]];
  /** @type {string | null} */
  selectedKey = null;
  /** @type {VertexIndex | null} */
  selectedVertex = null;
  /**
   * The selected shape at its new position, until the server has stored the move.
   * @type {ProjectedShape | null}
   */
  preview = null;
  /** Each edit is computed from the state that the previous edit produced. */
  #editQueue = createSerialQueue();

  /**
   * @param {PolledState<PriorsState>} store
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

  get view() {
    return this.state.views[this.frameSelector.cameraId];
  }

  /** @returns {PriorShape | undefined} */
  get selectedShape() {
    return this.selectedKey === null ? undefined : this.state.shapes[this.selectedKey];
  }

  get projectedShapes() {
    return getProjectedShapes(this.state, this.frameSelector.cameraId);
  }

  get selectedProjection() {
    return this.projectedShapes.find(({ key }) => key === this.selectedKey);
  }

  get isDrawing() {
    return this.draftLines[0].length > 0;
  }

  /** The draft's line that clicks extend. */
  get activeLine() {
    return this.draftLines[this.draftLines.length - 1];
  }

  /**
   * Whether a new shape of `kind` is stored in meters, and so appears in the other cameras.
   * @param {string} kind
   */
  isStoredOnGround(kind) {
    return Boolean(SHAPE_KINDS[kind].isOnGround && this.view.basis.centre && !this.view.own.includes(kind));
  }

  /**
   * Returns why `kind` cannot be drawn in this camera, or null if it can.
   * @param {string | null} kind
   */
  getDisabledReason(kind) {
    if (kind === "lane" && !this.view.basis.centre) return "Lanes lie on the ground: calibrate this camera first.";
    if (kind === "clearing" && this.view.occluders !== "marked")
      return "This camera has no picture of occluders to clear.";
    return null;
  }

  /** @param {string | null} tool */
  selectTool(tool) {
    const disabledReason = this.getDisabledReason(tool);
    if (disabledReason) return showToast(disabledReason);
    this.tool = tool;
    if (tool) {
      this.selectedKey = null;
      this.selectedVertex = null;
    }
    this.#setDraft([[]]);
  }

  /**
   * @param {string | null} key
   * @param {VertexIndex | null} vertex
   */
  selectShape(key, vertex = null) {
    this.selectedKey = key;
    this.selectedVertex = vertex;
    this.tool = null;
    this.#setDraft([[]]);
  }

  /** Clears the first of these that is set: the draft, the tool, the selected vertex, the selected shape. */
  cancelAction() {
    if (this.isDrawing) this.#setDraft([[]]);
    else if (this.tool) this.selectTool(null);
    else this.selectShape(this.selectedVertex ? this.selectedKey : null);
  }

  /**
   * @param {Point} point
   * @param {number} scale Screen pixels per image pixel.
   */
  addDraftPoint(point, scale) {
    const line = this.activeLine;
    const { minPointCount, allowsMorePoints } = SHAPE_KINDS[requireValue(this.tool, "a drawing tool")];
    /** @param {Point | undefined} other */
    const isNear = (other) => other && getDistance(other, point) * scale < FINISH_RADIUS_PIXELS;
    if (isNear(line.at(-1)) || (minPointCount > 2 && isNear(line[0]))) {
      if (line.length >= minPointCount) this.finishLine();
      return;
    }
    line.push(roundPoint(clampPoint(point, this.view.basis.image_size)));
    if (!allowsMorePoints && line.length === minPointCount) this.finishLine();
    else this.onChange();
  }

  removeDraftPoint() {
    if (this.activeLine.length === 0) this.draftLines.pop();
    else this.activeLine.pop();
    this.onChange();
  }

  /** Finishes the active line and saves the shape. After a lane's first edge, starts its second edge instead. */
  async finishLine() {
    const { draftLines } = this;
    const { basis } = this.view;
    const kind = requireValue(this.tool, "a drawing tool");
    const { minPointCount, allowsMorePoints } = SHAPE_KINDS[kind];
    if (this.activeLine.length < minPointCount) return showToast(`Click at least ${minPointCount} points first.`);
    if (kind === "lane" && draftLines.length === 1) return this.#setDraft([...draftLines, []]);
    const key = generateEntryId();
    const isOnGround = this.isStoredOnGround(kind);
    this.selectedKey = key;
    this.#setDraft([[]]);
    try {
      await this.#editQueue.enqueue(async () => {
        const lines = isOnGround
          ? await Promise.all(draftLines.map((line) => this.#projectToGround(basis.camera, line)))
          : draftLines;
        /** @type {Partial<PriorShape>} */
        const shape = { kind, lines, camera: isOnGround ? null : basis.camera, basis };
        if (kind === "lane") Object.assign(shape, inferLaneAttributes(lines, this.state));
        if (kind === "signal_region")
          shape.group = makeUniqueName(
            "signal",
            Object.values(this.state.shapes).map(({ group }) => group),
          );
        await this.store.saveEntries({ [key]: shape });
      });
    } catch (error) {
      if (!this.isDrawing && this.tool === kind && allowsMorePoints) this.#setDraft(draftLines);
      throw error;
    }
  }

  /**
   * Moves the selected vertex, or the whole shape if no vertex is selected.
   * @param {Point} offset In this camera's pixels.
   * @param {Point} [dragStart] The pixel at which a whole shape's `offset` is converted to meters.
   */
  async moveSelection(offset, dragStart) {
    const { selectedVertex: vertex } = this;
    const { basis } = this.view;
    const projection = requireValue(this.selectedProjection, "a selected shape");
    this.preview = translateShape(projection, vertex, offset);
    this.onChange();
    try {
      await this.#updateShape(projection.key, async (shape) => {
        if (shape.camera !== null) {
          const lines = translateLines(shape.lines, vertex, offset);
          return {
            lines: lines.map((line) => line.map((point) => roundPoint(clampPoint(point, basis.image_size)))),
            basis,
          };
        }
        const { handles } = requireValue(
          getProjectedShape(projection.key, shape, this.state.views[basis.camera], basis.camera),
          "a visible shape",
        );
        const anchor = requireValue(
          vertex ? handles[vertex[0]][vertex[1]] : (dragStart ?? findLowestHandle(handles, basis.image_size)),
          "a visible vertex",
        );
        const [start, end] = await this.#projectToGround(basis.camera, [anchor, addPoints(anchor, offset)]);
        return { lines: translateLines(shape.lines, vertex, subtractPoints(end, start)), basis };
      });
    } finally {
      this.preview = null;
      this.onChange();
    }
  }

  /** Inserts a vertex halfway between the selected one and the next. */
  insertVertex() {
    const [lineIndex, pointIndex] = requireValue(this.selectedVertex, "a selected vertex");
    const shape = requireValue(this.selectedShape, "a selected shape");
    const { name, allowsMorePoints } = SHAPE_KINDS[shape.kind];
    if (!allowsMorePoints) return showToast(`A ${name.toLowerCase()} has two points.`);
    const newIndex =
      shape.kind === "lane" ? Math.min(pointIndex + 1, shape.lines[lineIndex].length - 1) : pointIndex + 1;
    this.selectedVertex = [lineIndex, newIndex];
    return this.#updateSelectedShape(({ lines }) => {
      const line = lines[lineIndex];
      const midpoint = getMidpoint(line[newIndex - 1], line[newIndex % line.length]);
      return { lines: lines.with(lineIndex, line.toSpliced(newIndex, 0, midpoint)) };
    });
  }

  /** Deletes the selected vertex, or the whole shape if no vertex is selected. */
  deleteSelection() {
    if (!this.selectedVertex) return this.deleteShape(requireValue(this.selectedKey, "a selected shape"));
    const [lineIndex, pointIndex] = this.selectedVertex;
    const shape = requireValue(this.selectedShape, "a selected shape");
    if (shape.lines[lineIndex].length <= SHAPE_KINDS[shape.kind].minPointCount) {
      return showToast("It needs that point. Esc, then Delete, removes it all.");
    }
    this.selectedVertex = null;
    return this.#updateSelectedShape(({ lines }) => ({
      lines: lines.with(lineIndex, lines[lineIndex].toSpliced(pointIndex, 1)),
    }));
  }

  /** @param {string} key */
  deleteShape(key) {
    this.selectShape(null);
    return this.saveEntries({ [key]: null });
  }

  /** @param {string} toggledMovement */
  toggleMovement(toggledMovement) {
    return this.#updateSelectedShape(({ movements }) => ({
      movements: MOVEMENTS.filter((movement) => movements.includes(movement) !== (movement === toggledMovement)),
    }));
  }

  reverseSelectedLane() {
    this.selectedVertex = null;
    return this.#updateSelectedShape(reverseLane);
  }

  /**
   * @param {string} key
   * @param {Partial<PriorShape>} attributes
   */
  setAttributes(key, attributes) {
    return this.#updateShape(key, () => attributes);
  }

  /**
   * Creates a signal region for each visible head. Regions override all heads in their camera, so this is the first
   * step in correcting one head's box.
   */
  copyHeadsAsRegions() {
    const { basis } = this.view;
    const entries = this.projectedShapes
      .filter(({ shape }) => shape.head)
      .map(({ shape: { group }, outline }) => {
        const lines = [computeBounds(outline).map((corner) => clampPoint(corner, basis.image_size))];
        return [generateEntryId(), { kind: "signal_region", camera: basis.camera, group, lines, basis }];
      });
    return this.saveEntries(Object.fromEntries(entries));
  }

  /** @param {Record<string, unknown>} entries */
  saveEntries(entries) {
    return this.#editQueue.enqueue(() => this.store.saveEntries(entries));
  }

  /** @param {Point[][]} draftLines */
  #setDraft(draftLines) {
    this.draftLines = draftLines;
    this.onChange();
  }

  /** @param {(shape: PriorShape) => Partial<PriorShape>} computeChanges */
  #updateSelectedShape(computeChanges) {
    return this.#updateShape(requireValue(this.selectedKey, "a selected shape"), computeChanges);
  }

  /**
   * @param {string} key
   * @param {(shape: PriorShape) => Partial<PriorShape> | Promise<Partial<PriorShape>>} computeChanges
   */
  #updateShape(key, computeChanges) {
    return this.#editQueue.enqueue(async () => {
      const shape = this.state.shapes[key];
      if (shape) await this.store.saveEntries({ [key]: { ...shape, ...(await computeChanges(shape)) } });
    });
  }

  /**
   * @param {string} camera
   * @param {Point[]} pixels
   * @returns {Promise<Point[]>} In meters.
   */
  async #projectToGround(camera, pixels) {
    /** @type {number[][]} */
    const points = await postJson("priors/lift", { ...this.frameSelector.queryParameters, camera }, pixels);
    return points.map(([x, y]) => [x, y]);
  }
}

/**
 * Returns the lowest handle in the image. It is nearest to the camera, where a pixel covers the least ground.
 * @param {Polyline[]} handles
 * @param {Size} imageSize
 */
function findLowestHandle(handles, imageSize) {
  const points = handles.flat().filter(isDefined);
  const visiblePoints = points.filter((point) => isInsideImage(point, imageSize));
  return visiblePoints.sort((a, b) => b[1] - a[1]).at(0) ?? points.at(0);
}
