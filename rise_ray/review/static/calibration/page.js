// The Calibration page: solves a camera from correspondences between its image and the ground.

/** @import { Child, Workspace } from "../types.js" */
/** @import { AerialImage, CalibrationState } from "./types.js" */

import { sendRequest } from "../api-client.js";
import { createElement, createEmptyState, scrollToSelectedItem, setChildren, urlState } from "../dom.js";
import { FrameSelector } from "../intersection/frame-selector.js";
import { Magnifier } from "../intersection/magnifier.js";
import { ARROW_KEYS, getNudgeOffset, SHIFT_ARROW_KEYS } from "../intersection/point-editing.js";
import { PolledState } from "../intersection/polled-state.js";
import { renderWhenUnfocused } from "../intersection/widgets.js";
import { createButton, createKeyLabel, registerKeyBindings } from "../keyboard.js";
import { ControlPointEditor } from "./control-points.js";
import { saveCamera, showSurveyDialog } from "./dialogs.js";
import {
  renderCameraBadge,
  renderCameraPanel,
  renderLensFields,
  renderPointFields,
  renderPointTable,
} from "./panels.js";
import { PointCanvas } from "./point-canvas.js";

const NUDGE_PIXELS = 0.5;

/**
 * @param {HTMLElement} root
 * @param {Workspace} workspace
 */
export async function mountPage(root, workspace) {
  const frameSelector = new FrameSelector(workspace, () => {
    renderPage();
    showCameraFrame();
  });
  const { id: intersection, cameras } = frameSelector.intersection;
  /** @type {PolledState<CalibrationState>} */
  const store = new PolledState("calibration", () => ({ intersection }), renderPage);
  const editor = new ControlPointEditor(store, frameSelector, renderPage);
  const cameraCanvas = new PointCanvas(editor, "view");
  const aerialCanvas = new PointCanvas(editor, "aerial");
  const fileInput = createElement("input", { type: "file", accept: "image/*", hidden: true });
  fileInput.onchange = () => {
    const file = fileInput.files?.[0];
    if (!file) return;
    editor.uploadAerialImage(file).finally(() => {
      fileInput.value = "";
    });
  };
  const cameraTabs = createElement("span", { class: "row cameras" });
  const actionButtons = createElement("span", { class: "row" });
  const hint = createElement("p", { class: "hint" });
  const cameraPanel = createElement("div", { class: "panel solution" });
  const pointTable = createElement("div", { class: "panel points" });
  const pointFields = createElement("div", { class: "stack selection" });
  const lensFields = createElement("div", { class: "stack" });
  const aerialPlaceholder = createEmptyState(
    "No aerial picture",
    "Drop one here, taken from straight above. Or do without: type or paste each point's surveyed coordinates.",
  );
  if (cameras.some(({ calibrated }) => calibrated)) {
    aerialPlaceholder.append(
      createElement("p", {}, "Or click a mark in a calibrated view, and press ", createKeyLabel("k"), "."),
    );
  }
  aerialPlaceholder.append(createButton("Open a picture", "a", () => fileInput.click(), { class: "primary" }));
  /** @type {string | null} */
  let aerialImageId = null;

  /** @returns {void} */
  function renderPage() {
    const { state, camera } = editor;
    if (!camera)
      return setChildren(root, createEmptyState("This camera has left the manifest", "Run rise run, then reload."));
    const tabs = cameras
      .filter(({ id }) => id in state.cameras)
      .map(({ id }) =>
        createButton(
          [id, renderCameraBadge(state.cameras[id])],
          null,
          () => frameSelector.updateSelection({ cameraId: id }),
          { "aria-pressed": id === frameSelector.cameraId },
        ),
      );
    setChildren(cameraTabs, tabs);
    setChildren(
      actionButtons,
      createButton("Aerial", "a", () => fileInput.click()),
      createButton("Scale", "r", () => editor.startRuler(), {
        disabled: !state.aerial,
        "aria-pressed": Boolean(editor.rulerPoints),
      }),
      createButton("Survey", "l", () => showSurveyDialog(editor)),
    );
    setChildren(hint, renderHint(editor));
    renderWhenUnfocused(cameraPanel, () => renderCameraPanel(editor));
    renderWhenUnfocused(pointTable, () => renderPointTable(editor));
    renderWhenUnfocused(pointFields, () => renderPointFields(editor));
    renderWhenUnfocused(lensFields, () => renderLensFields(editor));
    scrollToSelectedItem(pointTable);
    aerialPlaceholder.hidden = Boolean(state.aerial);
    aerialCanvas.viewer.element.hidden = !state.aerial;
    cameraCanvas.viewer.requestRedraw();
    aerialCanvas.viewer.requestRedraw();
    if (state.aerial) showAerialImage(state.aerial);
  }

  /** @param {AerialImage} image */
  async function showAerialImage({ picture: imageId, size }) {
    if (imageId === aerialImageId) return;
    aerialImageId = imageId;
    aerialCanvas.viewer.setImage(null, size);
    const response = await sendRequest("calibration/aerial", { intersection, picture: imageId });
    const bitmap = await createImageBitmap(await response.blob());
    if (imageId === aerialImageId) aerialCanvas.viewer.setImage(bitmap, size);
  }

  async function showCameraFrame() {
    if (editor.camera) await frameSelector.showFrame(cameraCanvas.viewer, frameSelector.cameraId, editor.camera.size);
  }

  if (!urlState.get("camera")) {
    frameSelector.cameraId = cameras.find(({ calibrated }) => !calibrated)?.id ?? frameSelector.cameraId;
  }
  await store.loadAndPoll();
  if (!editor.camera) return;
  const createDivider = () => createElement("span", { class: "divider" });
  setChildren(
    root,
    createElement(
      "div",
      { class: "toolbar" },
      frameSelector.dropdowns,
      createDivider(),
      cameraTabs,
      createDivider(),
      actionButtons,
      fileInput,
      frameSelector.scrubber,
    ),
    createElement(
      "div",
      { class: "images" },
      cameraCanvas.viewer.element,
      aerialCanvas.viewer.element,
      aerialPlaceholder,
    ),
    hint,
    createElement(
      "div",
      { class: "bottom-panels" },
      cameraPanel,
      pointTable,
      createElement("div", { class: "panel" }, lensFields, pointFields),
    ),
  );
  root.ondragover = (event) => event.preventDefault();
  root.ondrop = (event) => {
    event.preventDefault();
    const file = event.dataTransfer?.files[0];
    if (file) editor.uploadAerialImage(file);
  };
  registerPageKeys(editor, [cameraCanvas, aerialCanvas], fileInput, pointFields);
  await showCameraFrame();
}

/** @param {ControlPointEditor} editor */
function renderHint({ state, selectedPoint: point, camera, rulerPoints }) {
  /** @type {(title: string, ...details: Child[]) => Child} */
  const formatHint = (title, ...details) => [createElement("b", {}, title), " ", details];
  if (rulerPoints) {
    return formatHint(
      "Scale.",
      "Click two points on the aerial picture whose distance you know, or type its metres a pixel below.",
    );
  }
  if (point && !camera.clicks[point.id]) {
    return formatHint(
      `Click point ${point.name} in the view.`,
      createKeyLabel("n"),
      " skips to the next, and ",
      createKeyLabel("Escape"),
      " lets go of it.",
    );
  }
  if (point && !point.spot && !point.typed?.xy) {
    return formatHint(
      `Where is point ${point.name}?`,
      state.aerial ? "Click it on the aerial picture, or press " : "Press ",
      createKeyLabel("t"),
      " and type its coordinates.",
    );
  }
  if (state.aerial && !state.metresPerPixel && !state.points.some(({ typed }) => typed?.xy)) {
    return formatHint("The aerial picture needs a scale.", "Press ", createKeyLabel("r"), ".");
  }
  const unclickedHint = state.points.some(({ id }) => !camera.clicks[id]) && [
    " ",
    createKeyLabel("n"),
    " chooses a point that this view still lacks.",
  ];
  return formatHint(
    "Click a mark on the road for a new point.",
    "Drag a point to correct it. The wheel zooms.",
    unclickedHint,
  );
}

/**
 * @param {ControlPointEditor} editor
 * @param {PointCanvas[]} canvases
 * @param {HTMLInputElement} fileInput
 * @param {HTMLElement} pointFields
 */
function registerPageKeys(editor, canvases, fileInput, pointFields) {
  const hasSelection = () => Boolean(editor.selectedPoint);
  const hasSelectedPixel = () => Boolean(editor.selectedPixel);
  /** @param {string} key */
  const nudgePoint = (key) => editor.movePoint(getNudgeOffset(key, NUDGE_PIXELS));
  const focusCoordinates = () => {
    const input = pointFields.querySelector("[name=coordinates]");
    if (input instanceof HTMLInputElement) input.select();
  };
  const zoomToSelection = () => {
    for (const canvas of canvases) canvas.zoomToSelection();
  };
  const resetZoom = () => {
    for (const { viewer } of canvases) viewer.resetZoom();
  };
  const toggleGrid = () => {
    PointCanvas.isGridVisible = !PointCanvas.isGridVisible;
    editor.onChange();
  };
  const toggleMagnifier = () => {
    Magnifier.isEnabled = !Magnifier.isEnabled;
    for (const { magnifier } of canvases) magnifier.showAt(null);
  };
  registerKeyBindings("Points", [
    {
      keys: ["n"],
      label: "Next point that this view lacks",
      handler: () => editor.selectNextPoint(1, ({ id }) => !editor.camera.clicks[id]),
    },
    {
      keys: ["p", "Shift+p"],
      label: "Next, previous point",
      handler: (key) => editor.selectNextPoint(key === "p" ? 1 : -1),
      allowRepeat: true,
    },
    { keys: ["w"], label: "The worst point", handler: () => editor.selectLargestError() },
    { keys: ARROW_KEYS, label: "Move by half a pixel", isEnabled: hasSelectedPixel, handler: nudgePoint },
    { keys: SHIFT_ARROW_KEYS, label: "By five", isEnabled: hasSelectedPixel, handler: nudgePoint },
    { keys: ["t"], label: "Type its coordinates", isEnabled: hasSelection, handler: focusCoordinates },
    {
      keys: ["k"],
      label: "Take them from this calibrated view",
      isEnabled: hasSelection,
      handler: () => editor.backProjectPoint(),
    },
    {
      keys: ["x"],
      label: "Take it out of this picture",
      isEnabled: hasSelectedPixel,
      handler: () => editor.setPixel(editor.activeImage, null),
    },
    {
      keys: ["Delete", "Backspace"],
      label: "Delete it everywhere",
      isEnabled: hasSelection,
      handler: () => editor.deletePoint(),
    },
    { keys: ["Escape"], label: "Let go of it", handler: () => editor.selectPoint(null) },
  ]);
  registerKeyBindings("Calibration", [
    { keys: ["a"], label: "Open an aerial picture", handler: () => fileInput.click() },
    {
      keys: ["r"],
      label: "Measure its scale",
      isEnabled: () => Boolean(editor.state.aerial),
      handler: () => editor.startRuler(),
    },
    { keys: ["l"], label: "Paste a list of surveyed points", handler: () => showSurveyDialog(editor) },
    { keys: ["s"], label: "Save the camera to the manifest", handler: () => saveCamera(editor) },
  ]);
  registerKeyBindings("Look", [
    { keys: ["z"], label: "Zoom in on the point", isEnabled: hasSelection, handler: zoomToSelection },
    { keys: ["f"], label: "Fit the pictures", handler: resetZoom },
    { keys: ["h"], label: "Hide or show the grid", handler: toggleGrid },
    { keys: ["m"], label: "Magnifier on or off", handler: toggleMagnifier },
  ]);
}
