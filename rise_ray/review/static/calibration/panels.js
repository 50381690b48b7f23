// The panels below the images: the camera's solution, the points with their errors, and the input fields.

/** @import { ControlPointEditor } from "./control-points.js" */
/** @import { CameraSolution, CameraState, ControlPoint, EntryValue } from "./types.js" */

import { isDefined } from "../assertions.js";
import { createElement, createEmptyState, createSelect } from "../dom.js";
import { createNotice, createTextField } from "../intersection/widgets.js";
import { createButton } from "../keyboard.js";
import { saveCamera } from "./dialogs.js";
import { getPointStatus } from "./point-canvas.js";
import { parseNumberList } from "./table-parser.js";

const DISTORTION_COEFFICIENT_COUNTS = [1, 2, 4, 5, 8];
const MIN_STORED_COEFFICIENT_COUNT = 4;
const UNKNOWN_LENS_PARAMETERS = { intrinsics: null, distortion: null };

/**
 * Formats `values` as a comma-separated list, without negative zeros.
 * @param {number[]} values
 * @param {number} decimals
 */
function formatNumbers(values, decimals) {
  return values.map((value) => (Number(value.toFixed(decimals)) + 0).toFixed(decimals)).join(", ");
}

/** @param {string} text */
function formatSentence(text) {
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}

/** @param {CameraState} camera */
export function renderCameraBadge({ saved, solution, statedLens }) {
  if (saved) return createElement("span", { class: "badge success" }, "saved");
  if (solution) return createElement("span", { class: "badge warning" }, "not saved");
  return createElement("span", { class: "badge muted" }, statedLens ? "calibrated" : "to do");
}

/** @param {ControlPointEditor} editor */
export function renderCameraPanel(editor) {
  const { camera, frameSelector, state } = editor;
  const { solution, saved, problem, advice, statedLens } = camera;
  const saveButton = createButton(
    saved ? "In the manifest" : "Save to the manifest",
    saved ? null : "s",
    () => saveCamera(editor),
    { class: "primary", disabled: !solution || saved },
  );
  const outlierNames =
    solution?.outliers.map((id) => state.points.find((point) => point.id === id)?.name).filter(Boolean) ?? [];
  const outlierText =
    outlierNames.length > 1
      ? `Points ${outlierNames.join(", ")} contradict the others, and are`
      : `Point ${outlierNames[0]} contradicts the others, and is`;
  return [
    createElement("div", { class: "row" }, createElement("h2", { class: "grow" }, frameSelector.cameraId), saveButton),
    renderNotices(editor),
    outlierNames.length > 0 && createNotice(`${outlierText} left out. Check both places.`),
    advice.map((text) => createNotice(text)),
    solution ? renderSolutionMetrics(solution) : createElement("p", { class: "problem" }, formatSentence(problem)),
    !solution &&
      statedLens &&
      createElement(
        "p",
        { class: "muted" },
        "Until then, the grid and the errors are those of the manifest's calibration.",
      ),
  ];
}

/** @param {CameraSolution} solution */
function renderSolutionMetrics({ error, centre, height, positionDeviation, focal, focalDeviation, distortion }) {
  const metrics = {
    Error: `${error.toFixed(1)} px, root mean square`,
    Position: `${formatNumbers(centre.slice(0, 2), 2)} ± ${positionDeviation.toFixed(2)} m`,
    Height: `${height.toFixed(2)} m above the road`,
    "Focal length": `${focal.toFixed(0)} px${focalDeviation ? ` ± ${(100 * focalDeviation).toFixed(1)}%` : ", known"}`,
    Distortion: distortion.length > 0 ? `k1, k2 = ${formatNumbers(distortion.slice(0, 2), 3)}` : "none",
  };
  const rows = Object.entries(metrics).map(([name, value]) => [
    createElement("span", { class: "muted" }, name),
    createElement("span", {}, value),
  ]);
  return createElement("div", { class: "metrics" }, rows);
}

/** @param {EntryValue | null} value */
function formatEntryValue(value) {
  if (!value) return "deleted";
  return String(value.pixel ?? value.xy ?? value.z ?? value.name ?? value.lens ?? value.metres_per_pixel ?? value.size);
}

/** @param {ControlPointEditor} editor */
function renderNotices({ state, store }) {
  const conflictNotices = Object.entries(state.conflicts).map(([key, { title, rivals: versions }]) => {
    const actions = versions.map(({ by, value }) => ({
      label: `Keep ${by}: ${formatEntryValue(value)}`,
      onClick: () => store.saveEntries({ [key]: value }),
    }));
    return createNotice(
      `Conflict. ${title}: two people set it at once, and neither change applies until you choose.`,
      actions,
    );
  });
  const unappliedEntries = Object.entries(state.unapplied);
  const deleteUnapplied = () => store.saveEntries(Object.fromEntries(unappliedEntries.map(([key]) => [key, null])));
  return [
    state.trouble && createNotice(`Cameras cannot be saved: ${state.trouble}`),
    conflictNotices,
    state.notes.map((text) => createNotice(text)),
    unappliedEntries.length > 0 &&
      createNotice(
        unappliedEntries.map(([, reason]) => [`${reason}.`, createElement("br")]),
        [{ label: "Dismiss", onClick: deleteUnapplied }],
      ),
  ];
}

/**
 * @param {CameraState} camera
 * @param {string} pointId
 */
function formatReprojectionError({ clicks, errors }, pointId) {
  const error = errors[pointId];
  if (!clicks[pointId]) return "not clicked";
  if (error === undefined) return "clicked";
  return error === null ? "out of sight" : `${error.toFixed(1)} px`;
}

/**
 * @param {ControlPointEditor} editor
 * @param {ControlPoint} point
 */
function renderPointRow(editor, { id, name, typed, place: position }) {
  const { state, camera } = editor;
  const errorText = formatReprojectionError(camera, id);
  const viewCount = Object.values(state.cameras).filter(({ clicks }) => clicks[id]).length;
  return createElement(
    "tr",
    { "aria-selected": id === editor.selectedId, onclick: () => editor.selectPoint(id) },
    createElement("td", {}, name),
    position
      ? position.map((value) => createElement("td", { class: "number" }, formatNumbers([value], 2)))
      : createElement("td", { class: "number warning", colSpan: 3 }, "no place yet"),
    createElement("td", { class: "muted" }, typed?.xy ? "coordinates" : position && "aerial"),
    createElement("td", { class: "number" }, String(viewCount)),
    createElement(
      "td",
      { class: `number ${getPointStatus(camera, id)}` },
      camera.solution?.outliers.includes(id) ? `left out, ${errorText}` : errorText,
    ),
  );
}

/** @param {ControlPointEditor} editor */
export function renderPointTable(editor) {
  const { state, frameSelector } = editor;
  if (state.points.length === 0) {
    return createEmptyState(
      "No points yet",
      "Choose sharp marks on the road, such as corners of markings, near and far and from edge to edge.",
      "Six will do, and twelve are better. Every camera can use the same ones.",
    );
  }
  const titles = ["Point", "x", "y", "z", "From", "Views", `Error in ${frameSelector.cameraId}`];
  const headerCells = titles.map((title) =>
    createElement("th", { class: ["Point", "From"].includes(title) ? "" : "number" }, title),
  );
  const rows = state.points.map((point) => renderPointRow(editor, point));
  return createElement(
    "table",
    {},
    createElement("thead", {}, createElement("tr", {}, headerCells)),
    createElement("tbody", {}, rows),
  );
}

/** @param {ControlPointEditor} editor */
export function renderPointFields(editor) {
  const { selectedPoint, camera } = editor;
  if (!selectedPoint) return null;
  const { id, name, typed } = selectedPoint;
  const coordinates = [...(typed?.xy ?? []), typed?.z].filter(isDefined).join(", ");
  const backProjectButton =
    camera.statedLens && camera.clicks[id] && createButton("Take from this view", "k", () => editor.backProjectPoint());
  return [
    createTextField("Point", name, (text) => editor.renamePoint(id, text)),
    createTextField("Coordinates", coordinates, (text) => editor.setCoordinates(id, text), {
      placeholder: "x, y, z in metres",
      name: "coordinates",
    }),
    createElement(
      "div",
      { class: "row" },
      createButton("Delete", "Del", () => editor.deletePoint()),
      backProjectButton,
    ),
  ];
}

/** @param {ControlPointEditor} editor */
export function renderLensFields(editor) {
  const { camera, state } = editor;
  const { statedLens } = camera;
  const { lens, intrinsics, distortion } = camera.lens;
  /** @param {string} text */
  const setIntrinsics = (text) => {
    const values = parseNumberList(text, [1, 4], "f, or fx, fy, cx, cy, in pixels");
    const [fx, fy = fx, cx = (camera.size[0] - 1) / 2, cy = (camera.size[1] - 1) / 2] = values;
    return editor.updateLens({
      intrinsics: text
        ? [
            [fx, 0, cx],
            [0, fy, cy],
            [0, 0, 1],
          ]
        : null,
    });
  };
  /** @param {string} text */
  const setDistortion = (text) => {
    const values = parseNumberList(text, DISTORTION_COEFFICIENT_COUNTS, "OpenCV's coefficients, or 0 for none");
    const paddedValues = [...values, 0, 0, 0].slice(0, Math.max(values.length, MIN_STORED_COEFFICIENT_COUNT));
    return editor.updateLens({ distortion: text ? paddedValues : null });
  };
  /** @param {string} text */
  const setScale = (text) => editor.setScale(parseNumberList(text, [1], "metres a pixel, such as 0.1").at(0));
  const lensSelect = createSelect("Lens", ["pinhole", "fisheye"], lens, (model) =>
    editor.updateLens({ lens: model, ...UNKNOWN_LENS_PARAMETERS }),
  );
  const presetButton =
    intrinsics || distortion
      ? createButton("Solve it", null, () => editor.updateLens(UNKNOWN_LENS_PARAMETERS))
      : statedLens && createButton("Manifest's", null, () => editor.updateLens(statedLens));
  const intrinsicsText = intrinsics
    ? formatNumbers([intrinsics[0][0], intrinsics[1][1], intrinsics[0][2], intrinsics[1][2]], 1)
    : "";
  const distortionText = distortion ? distortion.join(", ") || "0" : "";
  const scale = state.metresPerPixel ?? state.scale?.metres_per_pixel;
  return [
    createElement(
      "div",
      { class: "field" },
      createElement("span", { class: "muted" }, "Lens"),
      createElement("span", { class: "row" }, lensSelect, presetButton),
    ),
    createTextField("Focal length", intrinsicsText, setIntrinsics, { placeholder: "unknown: solve it" }),
    createTextField("Distortion", distortionText, setDistortion, { placeholder: "unknown: solve it" }),
    state.aerial &&
      createTextField("Aerial scale", scale ? String(Number(scale.toPrecision(5))) : "", setScale, {
        placeholder: "metres a pixel",
      }),
  ];
}
