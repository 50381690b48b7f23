// The side panel: notices, the selected shape's attributes, and the list of shapes.

/** @import { ShapeEditor } from "./editor.js" */
/** @import { EntryValue, PriorShape } from "./types.js" */

import { createElement, createEmptyState, createSelect } from "../dom.js";
import { generateEntryId } from "../intersection/polled-state.js";
import { createNotice, createTextField } from "../intersection/widgets.js";
import { createButton } from "../keyboard.js";
import { describeShape, getShapeColor, LAYOUT_CHOICES, MOVEMENT_SHORTCUTS, SHAPE_KINDS } from "./shape-kinds.js";

/** @param {string} color */
export function createSwatch(color) {
  return createElement("span", { class: "swatch", style: { background: color } });
}

/** @param {EntryValue} value */
function formatEntryValue(value) {
  if (value === null) return "deleted";
  return value === "given" ? "as in the file" : describeShape(value) || "as drawn";
}

/** @param {ShapeEditor} editor */
export function renderNotices(editor) {
  const { conflicts, unapplied, trouble: manifestError } = editor.state;
  const conflictNotices = Object.entries(conflicts).map(([key, versions]) => {
    const shape = versions.map(({ value }) => value).find((value) => value !== null && value !== "given");
    const description = `${shape?.kind.replace("_", " ") ?? "shape"}${shape?.camera ? ` in ${shape.camera}` : ""}`;
    const actions = versions.map(({ by, value }) => ({
      label: `Keep ${by}: ${formatEntryValue(value)}`,
      onClick: () => editor.saveEntries({ [key]: value }),
    }));
    return createNotice(
      `Conflict: a ${description} was changed by two people at once. Neither change applies until you choose.`,
      actions,
    );
  });
  const unappliedNotices = unapplied.map(({ key, shape, message }) => {
    const keepAction = {
      label: "Keep it anyway",
      onClick: () => editor.saveEntries({ [key]: "given", [generateEntryId()]: { ...shape, basis: null } }),
    };
    const dismissAction = { label: "Dismiss", onClick: () => editor.saveEntries({ [key]: "given" }) };
    return createNotice(`Not applied: ${message}.`, shape ? [keepAction, dismissAction] : [dismissAction]);
  });
  const manifestNotice =
    manifestError && createNotice(`The intersection is shown as the last run saw it: ${manifestError}`);
  return [conflictNotices, unappliedNotices, manifestNotice, renderOverrideWarning(editor)];
}

/**
 * Warns when drawing one shape would override others.
 * @param {ShapeEditor} editor
 */
function renderOverrideWarning(editor) {
  const { tool, view, selectedShape } = editor;
  const headCount = editor.projectedShapes.filter(({ shape }) => shape.head).length;
  if ((tool === "signal_region" || selectedShape?.head) && headCount > 0 && !view.own.includes("signal_region")) {
    const text = `Regions drawn in this view replace the ${headCount} surveyed heads that it shows.`;
    return createNotice(text, [{ label: "Copy the heads as regions", onClick: () => editor.copyHeadsAsRegions() }]);
  }
  if (tool === "occluder" && view.occluders === "learned") {
    return createNotice(
      "The tinted occluders were learned from the traffic. Drawn ones replace them all, so draw each.",
    );
  }
  return null;
}

/** @param {ShapeEditor} editor */
function renderIntersectionSettings(editor) {
  const { state, view } = editor;
  const layoutSelect = createSelect("Layout", LAYOUT_CHOICES, state.shapes.layout?.layout ?? "", (layout) =>
    editor.saveEntries({ layout: layout ? { kind: "layout", layout } : null }),
  );
  const rigName = state.refined ? "the rig that tracking refined" : "the manifest's calibration";
  const calibratedText = `Lanes, stop lines and crosswalks lie on the ground, and show in every calibrated view through ${rigName}.`;
  const uncalibratedText = "This camera has no calibration, so what you draw here belongs to this view alone.";
  return [
    createElement("h2", {}, "Intersection"),
    createElement("label", { class: "field" }, createElement("span", { class: "muted" }, "Layout"), layoutSelect),
    createElement("p", { class: "muted" }, view.basis.centre ? calibratedText : uncalibratedText),
    createElement(
      "p",
      { class: "muted" },
      "The next ",
      createElement("code", {}, "rise run"),
      " applies what is drawn.",
    ),
  ];
}

/** @param {PriorShape} shape */
function describeScope({ camera, head }) {
  if (camera !== null) return `in ${camera} alone`;
  return head ? "surveyed" : "on the ground";
}

/**
 * Renders the selected shape's attributes, or the intersection's if no shape is selected.
 * @param {ShapeEditor} editor
 */
export function renderSelection(editor) {
  const { selectedKey: key, selectedShape: shape, state } = editor;
  if (!key || !shape) return renderIntersectionSettings(editor);
  const isLane = shape.kind === "lane";
  const renderMovementButtons = () =>
    Object.entries(MOVEMENT_SHORTCUTS).map(([movement, shortcut]) =>
      createButton(movement, shortcut, () => editor.toggleMovement(movement), {
        "aria-pressed": shape.movements.includes(movement),
      }),
    );
  return [
    createElement(
      "h2",
      { class: "row" },
      createSwatch(getShapeColor(shape)),
      SHAPE_KINDS[shape.kind].name,
      createElement("span", { class: "badge muted" }, describeScope(shape)),
    ),
    isLane && createElement("div", { class: "row" }, renderMovementButtons()),
    isLane && createTextField("Arm", shape.arm, (arm) => editor.setAttributes(key, { arm })),
    (isLane || shape.kind.startsWith("signal")) &&
      createTextField("Signal group", shape.group ?? "", (group) => editor.setAttributes(key, { group }), {
        placeholder: "none",
      }),
    createElement(
      "div",
      { class: "row" },
      isLane && createButton("Reverse", "r", () => editor.reverseSelectedLane()),
      createButton("Delete", "Del", () => editor.deleteShape(key)),
    ),
    createElement("p", { class: "muted" }, state.authors[key] ?? "From the manifest's priors"),
  ];
}

/**
 * Returns the keys of the ground shapes and of this camera's own, in list order.
 * @param {ShapeEditor} editor
 */
export function getListedKeys({ state: { shapes }, frameSelector }) {
  const keys = Object.keys(shapes).filter((key) => [null, frameSelector.cameraId].includes(shapes[key].camera));
  return Object.keys(SHAPE_KINDS).flatMap((kind) => keys.filter((key) => shapes[key].kind === kind));
}

/** @param {ShapeEditor} editor */
export function renderShapeList(editor) {
  const keys = getListedKeys(editor);
  const { shapes } = editor.state;
  if (keys.length === 0)
    return createEmptyState("Nothing is drawn yet", "Choose a tool above, and click on the frame.");
  const projections = new Map(editor.projectedShapes.map((projection) => [projection.key, projection]));
  /**
   * @param {string} key
   * @param {number} index
   */
  const renderRow = (key, index) => {
    const shape = shapes[key];
    const visibilitySuffix = projections.has(key) ? "" : " · not in this view";
    const suffix = projections.get(key)?.isOverridden ? " · replaced here" : visibilitySuffix;
    const title = describeShape(shape) || `${SHAPE_KINDS[shape.kind].name} ${index + 1}`;
    const label = createElement("span", { class: suffix ? "muted" : "" }, title + suffix);
    return createElement(
      "li",
      { "aria-selected": key === editor.selectedKey, onclick: () => editor.selectShape(key) },
      createSwatch(getShapeColor(shape)),
      label,
    );
  };
  return [...Map.groupBy(keys, (key) => shapes[key].kind)].map(([kind, kindKeys]) => [
    createElement("h3", {}, `${SHAPE_KINDS[kind].name}s · ${kindKeys.length}`),
    createElement("ul", { class: "list" }, kindKeys.map(renderRow)),
  ]);
}
