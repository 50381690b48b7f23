// The Priors page: lanes, stop lines, crosswalks, signal regions and occluders, drawn on a frame.

/** @import { Child, Workspace } from "../types.js" */
/** @import { PriorsState } from "./types.js" */

import { createElement, createEmptyState, scrollToSelectedItem, setChildren } from "../dom.js";
import { FrameSelector } from "../intersection/frame-selector.js";
import { Magnifier } from "../intersection/magnifier.js";
import { ARROW_KEYS, getNudgeOffset, SHIFT_ARROW_KEYS } from "../intersection/point-editing.js";
import { PolledState } from "../intersection/polled-state.js";
import { renderWhenUnfocused } from "../intersection/widgets.js";
import { createButton, createKeyLabel, registerKeyBindings } from "../keyboard.js";
import { DrawingCanvas } from "./drawing-canvas.js";
import { ShapeEditor } from "./editor.js";
import { createSwatch, getListedKeys, renderNotices, renderSelection, renderShapeList } from "./panel.js";
import { isSameVertex, listHandles } from "./projected-shapes.js";
import { MOVEMENT_SHORTCUTS, SHAPE_KINDS } from "./shape-kinds.js";

const DRAWING_TOOLS = Object.entries(SHAPE_KINDS).flatMap(([kind, { name, shortcut, color }]) =>
  shortcut ? { kind, name, shortcut, color } : [],
);
const NUDGE_PIXELS = 1;

/**
 * @param {HTMLElement} root
 * @param {Workspace} workspace
 */
export async function mountPage(root, workspace) {
  const frameSelector = new FrameSelector(workspace, handleViewChange);
  /** @type {PolledState<PriorsState>} */
  const store = new PolledState("priors", () => frameSelector.queryParameters, renderPage);
  const editor = new ShapeEditor(store, frameSelector, renderPage);
  const toolButtons = createElement("span", { class: "row" });
  const hint = createElement("p", { class: "hint" });
  const noticePanel = createElement("div", { class: "stack" });
  const selectionPanel = createElement("div", { class: "stack selection" });
  const shapeList = createElement("div", { class: "shapes" });
  /** @type {DrawingCanvas | null} */
  let canvas = null;
  let previousRecording = frameSelector.recording;
  let previousCameraId = frameSelector.cameraId;

  /** @returns {void} */
  function renderPage() {
    if (!editor.view)
      return setChildren(root, createEmptyState("This camera has left the manifest", "Run rise run, then reload."));
    const { selectedVertex: vertex } = editor;
    if (vertex && !editor.selectedShape?.lines[vertex[0]]?.[vertex[1]]) editor.selectedVertex = null;
    const drawingButtons = DRAWING_TOOLS.map(({ kind, name, shortcut, color }) => {
      const disabledReason = editor.getDisabledReason(kind);
      const properties = {
        "aria-pressed": editor.tool === kind,
        disabled: Boolean(disabledReason),
        title: disabledReason,
      };
      return createButton([createSwatch(color), name], shortcut, () => editor.selectTool(kind), properties);
    });
    setChildren(
      toolButtons,
      createButton("Select", "v", () => editor.selectTool(null), { "aria-pressed": !editor.tool }),
      drawingButtons,
    );
    setChildren(hint, renderHint(editor));
    renderWhenUnfocused(noticePanel, () => renderNotices(editor));
    renderWhenUnfocused(selectionPanel, () => renderSelection(editor));
    renderWhenUnfocused(shapeList, () => renderShapeList(editor));
    scrollToSelectedItem(shapeList);
    root.classList.toggle("drawing", Boolean(editor.tool));
    canvas?.requestRedraw();
  }

  /** @returns {Promise<void>} */
  async function handleViewChange() {
    const hasRecordingChanged = previousRecording !== frameSelector.recording;
    if (previousCameraId !== frameSelector.cameraId && editor.view) {
      editor.draftLines = [[]];
      editor.selectedVertex = null;
      if (editor.getDisabledReason(editor.tool)) editor.tool = null;
      if (editor.selectedShape?.camera) editor.selectedKey = null;
    }
    previousRecording = frameSelector.recording;
    previousCameraId = frameSelector.cameraId;
    renderPage();
    if (hasRecordingChanged) await store.refreshState();
    if (editor.view) await canvas?.showFrames();
  }

  await store.loadAndPoll();
  if (!editor.view) return;
  canvas = new DrawingCanvas(editor, frameSelector);
  const toolbar = createElement(
    "div",
    { class: "toolbar" },
    frameSelector.dropdowns,
    createElement("span", { class: "divider" }),
    toolButtons,
    frameSelector.scrubber,
  );
  const sidePanel = createElement("div", { class: "panel" }, noticePanel, selectionPanel, shapeList);
  setChildren(root, toolbar, canvas.viewer.element, hint, canvas.thumbnailRow, sidePanel);
  registerPageKeys(editor, canvas, selectionPanel);
  await canvas.showFrames();
}

/** @param {ShapeEditor} editor */
function renderHint(editor) {
  const { tool, draftLines, selectedShape } = editor;
  if (!tool) {
    if (!selectedShape)
      return "Click a shape to change it, or choose a tool to draw one. The wheel zooms, and dragging pans.";
    if (selectedShape.head) return "A surveyed head can be given another group, or deleted.";
    return [
      "Drag a point, or ",
      createKeyLabel("Shift"),
      " drag the shape. Arrows nudge, ",
      createKeyLabel("i"),
      " adds a point, ",
      createKeyLabel("Delete"),
      " removes it or the shape.",
    ];
  }
  const finishHint = [", then ", createKeyLabel("Enter"), ". ", createKeyLabel("Backspace"), " takes a point back."];
  /** @type {Record<string, Child>} */
  const instructions = {
    lane:
      draftLines.length > 1
        ? ["Now click along its other edge", finishHint]
        : ["Click along one edge in the direction of travel. One that enters ends at its stop line", finishHint],
    stop_line: "Click its two ends.",
    crosswalk: ["Click its corners", finishHint],
    signal_region: "Drag a box around one signal head.",
    occluder: ["Click around something fixed that hides the road", finishHint],
    clearing: ["Click around a part of the tinted occluders that hides nothing", finishHint],
  };
  const title = `${SHAPE_KINDS[tool].name}${editor.isStoredOnGround(tool) ? "" : ", in this view alone"}. `;
  return [createElement("b", {}, title), instructions[tool]];
}

/**
 * @param {ShapeEditor} editor
 * @param {DrawingCanvas} canvas
 * @param {HTMLElement} selectionPanel
 */
function registerPageKeys(editor, canvas, selectionPanel) {
  const isDrawing = () => editor.isDrawing;
  const hasSelection = () => Boolean(editor.selectedShape) && !editor.isDrawing;
  const isLaneSelected = () => hasSelection() && editor.selectedShape?.kind === "lane";
  const getSelectedHandles = () => (editor.selectedProjection ? listHandles(editor.selectedProjection) : []);
  const isMovable = () => hasSelection() && getSelectedHandles().length > 0;
  /** @param {string} pressedKey */
  const cycleShape = (pressedKey) => {
    const keys = getListedKeys(editor);
    const index = editor.selectedKey === null ? -1 : keys.indexOf(editor.selectedKey);
    const nextKey = keys.at(pressedKey === "n" ? (index + 1) % keys.length : Math.max(index, 0) - 1);
    if (nextKey) editor.selectShape(nextKey);
  };
  const cycleVertex = () => {
    const handles = getSelectedHandles();
    const index = handles.findIndex(({ vertex }) => isSameVertex(editor.selectedVertex, vertex));
    editor.selectShape(editor.selectedKey, handles[(index + 1) % handles.length].vertex);
  };
  /** @param {string} key */
  const nudgeSelection = (key) => editor.moveSelection(getNudgeOffset(key, NUDGE_PIXELS));
  const toggleShapes = () => {
    canvas.areShapesHidden = !canvas.areShapesHidden;
    canvas.requestRedraw();
  };
  const toggleMagnifier = () => {
    Magnifier.isEnabled = !Magnifier.isEnabled;
    canvas.magnifier.showAt(null);
  };
  registerKeyBindings("Draw", [
    ...DRAWING_TOOLS.map(({ kind, name, shortcut }) => ({
      keys: [shortcut],
      label: name,
      handler: () => editor.selectTool(kind),
    })),
    { keys: ["Enter"], label: "End the line", isEnabled: isDrawing, handler: () => editor.finishLine() },
    { keys: ["Backspace"], label: "Take a point back", isEnabled: isDrawing, handler: () => editor.removeDraftPoint() },
    { keys: ["Shift+Click"], label: "Do not snap to other shapes" },
    { keys: ["Escape"], label: "Give up, or let go", handler: () => editor.cancelAction() },
  ]);
  registerKeyBindings("Change", [
    { keys: ["v"], label: "Select", handler: () => editor.selectTool(null) },
    { keys: ["n", "Shift+n"], label: "Next, previous shape", handler: cycleShape, allowRepeat: true },
    { keys: ["p"], label: "Next point", isEnabled: isMovable, handler: cycleVertex, allowRepeat: true },
    { keys: ARROW_KEYS, label: "Move by a pixel", isEnabled: isMovable, handler: nudgeSelection },
    { keys: SHIFT_ARROW_KEYS, label: "By five", isEnabled: isMovable, handler: nudgeSelection },
    {
      keys: ["i"],
      label: "Add a point after this one",
      isEnabled: () => hasSelection() && editor.selectedVertex !== null,
      handler: () => editor.insertVertex(),
    },
    {
      keys: ["Delete", "Backspace"],
      label: "Delete",
      isEnabled: hasSelection,
      handler: () => editor.deleteSelection(),
    },
    ...Object.entries(MOVEMENT_SHORTCUTS).map(([movement, key]) => ({
      keys: [key],
      label: `Permit ${movement}`,
      isEnabled: isLaneSelected,
      handler: () => editor.toggleMovement(movement),
    })),
    { keys: ["r"], label: "Reverse the lane", isEnabled: isLaneSelected, handler: () => editor.reverseSelectedLane() },
    {
      keys: ["t"],
      label: "Type its arm or group",
      isEnabled: hasSelection,
      handler: () => selectionPanel.querySelector("input")?.select(),
    },
  ]);
  registerKeyBindings("Look", [
    { keys: ["h"], label: "Hide or show the shapes", handler: toggleShapes },
    { keys: ["m"], label: "Magnifier on or off", handler: toggleMagnifier },
    { keys: ["f"], label: "Fit the picture", handler: () => canvas.viewer.resetZoom() },
  ]);
}
