// The toolbar above the camera views, for time and display, and the inspector below them, for the selected track.

/** @import { TrackEditor } from "./editor.js" */
/** @import { TrackNavigator } from "./navigation.js" */
/** @import { TrackSession } from "./session.js" */
/** @import { Dimension, DisplayOption, TrackSummary, Verification } from "./types.js" */

import { createElement, createSelect, setChildren, setPressed } from "../dom.js";
import { createButton, createKeyLabel } from "../keyboard.js";
import { getTrackColor } from "./colors.js";
import { CATEGORIES, DIMENSIONS, MAX_DIMENSION_METERS, MIN_DIMENSION_METERS } from "./editor.js";
import { verifyAndAdvance } from "./key-bindings.js";

/** @type {{option: DisplayOption, label: string, key: string}[]} */
const DISPLAY_TOGGLES = [
  { option: "masks", label: "Masks", key: "o" },
  { option: "cuboids", label: "Cuboids", key: "c" },
  { option: "follow", label: "Follow", key: "z" },
];

/**
 * @param {TrackSession} session
 * @param {TrackNavigator} navigation
 * @param {TrackEditor} editor
 * @param {HTMLElement} recordingSelect
 */
export function createToolbar(session, navigation, editor, recordingSelect) {
  const playButton = createButton("", null, () => navigation.togglePlayback(), { class: "play" });
  const frameButton = createButton("", null, () => navigation.promptForFrame(), {
    class: "borderless frame-counter",
    title: "Go to a frame (G)",
  });
  const verificationStatus = createElement("span", { class: "verification" });
  const selectionStatus = createElement("span", { class: "muted grow state" });
  const toggles = DISPLAY_TOGGLES.map(({ option, label, key }) => ({
    option,
    button: createButton(label, key, () => session.toggleOption(option)),
  }));
  const hasCuboids = Boolean(session.overview.region);
  session.addListener(["frame", "selection"], () => {
    selectionStatus.textContent = describeSelection(session);
    selectionStatus.title = selectionStatus.textContent;
  });
  session.addListener(["frame", "overview"], () => {
    const { overview, fps } = session;
    const frame = session.displayed?.frame ?? session.requestedFrame;
    frameButton.textContent = `Frame ${frame} of ${overview.frames[1] - 1} · ${(frame / fps).toFixed(2)} s`;
    const isSampled = overview.sample.some((clip) => clip.includes(frame));
    setChildren(verificationStatus, renderVerificationBadge(overview.verified[frame], isSampled));
  });
  session.addListener(["overview", "options", "selection"], () => {
    setChildren(playButton, navigation.isPlaying ? "Pause" : "Play", createKeyLabel("Space"));
    for (const { option, button } of toggles) setPressed(button, session.options[option]);
  });
  return createElement(
    "div",
    { class: "toolbar" },
    recordingSelect,
    createButton("←", null, () => navigation.stepFrames(-1), { "aria-label": "Previous frame" }),
    playButton,
    createButton("→", null, () => navigation.stepFrames(1), { "aria-label": "Next frame" }),
    frameButton,
    verificationStatus,
    selectionStatus,
    toggles.map(({ button }) => button),
    hasCuboids && createButton("Add", "n", () => editor.setMode("add")),
    hasCuboids &&
      createButton("Verify frame", "v", () => verifyAndAdvance(session, navigation, editor), { class: "primary" }),
  );
}

/** @param {TrackSession} session */
function describeSelection({ selectedTrack: track, selectedCuboid: cuboid }) {
  if (track?.flat) return `2D track in ${track.camera}`;
  if (cuboid?.isPlaceholder) return "Not in this frame: move it to lengthen the track";
  if (cuboid?.speed === undefined) return "";
  return `${cuboid.speed.toFixed(1)} m/s · masks in ${cuboid.views} ${cuboid.views === 1 ? "view" : "views"}`;
}

/**
 * @param {Verification | undefined} verification
 * @param {boolean} isSampled
 */
function renderVerificationBadge(verification, isSampled) {
  if (!verification) return isSampled && createElement("span", { class: "badge sampled" }, "Sampled frame");
  const { problem, author, earlier } = verification;
  if (problem) return createElement("span", { class: "badge warning" }, `Verify again: ${problem}`);
  return createElement(
    "span",
    { class: "badge success" },
    `Verified by ${author}${earlier ? ", on earlier tracks" : ""}`,
  );
}

/**
 * @param {TrackSession} session
 * @param {TrackEditor} editor
 * @param {Dimension} dimension
 */
function createDimensionInput(session, editor, dimension) {
  const input = createElement("input", {
    type: "number",
    min: String(MIN_DIMENSION_METERS),
    max: String(MAX_DIMENSION_METERS),
    step: "any",
    required: true,
    title: `${dimension} in metres`,
    "aria-label": dimension,
  });
  input.onchange = () => {
    if (!input.reportValidity() || !session.selectedCuboid) return;
    editor.updatePreview({ [dimension]: input.valueAsNumber });
    editor.commitPreview();
  };
  input.onkeydown = ({ key }) => {
    if (key === "Enter") input.blur();
  };
  return input;
}

/**
 * @param {TrackSession} session
 * @param {TrackEditor} editor
 */
export function createInspector(session, editor) {
  const element = createElement("div", { class: "toolbar inspector" });
  const dimensionInputs = DIMENSIONS.map((dimension) => ({
    dimension,
    input: createDimensionInput(session, editor, dimension),
  }));
  const unobservableButton = createButton("Unobservable", "u", () => editor.toggleObservable());
  const createCancelButton = () => createButton("Cancel", "Escape", () => editor.setMode(null));
  let renderedState = "";

  function renderAddMode() {
    const categoryButtons = CATEGORIES.map((category, index) =>
      createButton(category, String(index + 1), () => editor.setCategory(category), {
        "aria-pressed": category === editor.newTrackCategory,
      }),
    );
    return [
      createElement("strong", { class: "grow" }, "Click the road user, in a view or from above"),
      categoryButtons,
      createCancelButton(),
    ];
  }

  /** @param {TrackSummary} candidate */
  function renderMergeCandidate(candidate) {
    const timeRange = [candidate.first, candidate.last].map((frame) => (frame / session.fps).toFixed(1)).join(" to ");
    return [
      createTrackSwatch(candidate),
      createButton(`Merge ${candidate.number} (${candidate.category}, ${timeRange} s)`, "Enter", () =>
        editor.handleTrackClick(candidate.name),
      ),
      createButton("Another", "t", () => editor.cycleMergeCandidate()),
    ];
  }

  function renderContent() {
    const { selectedTrack: track } = session;
    if (editor.mode === "add") return renderAddMode();
    if (!track)
      return createElement(
        "span",
        { class: "muted" },
        "Click a track to select it, or press ",
        createKeyLabel("ArrowDown"),
        " for the most doubtful.",
      );
    if (editor.mode === "merge") {
      return [
        createElement("strong", { class: "grow" }, `Click the track to merge into ${track.number}, in any frame`),
        editor.mergeCandidate && renderMergeCandidate(editor.mergeCandidate),
        createCancelButton(),
      ];
    }
    return [
      createTrackSwatch(track),
      createElement("strong", {}, `Track ${track.number}`),
      createSelect("Category", CATEGORIES, track.category, (category) => editor.setCategory(category)),
      !track.flat && [dimensionInputs.map(({ input }, index) => [index > 0 && "×", input]), "m"],
      createElement("span", { class: "grow" }),
      !track.flat && [unobservableButton, createButton("Reverse", "f", () => editor.editSelectedTrack("reverse"))],
      createButton("Merge", "m", () => editor.setMode("merge")),
      createButton("Split", "x", () => editor.editSelectedTrack("split")),
      createButton("Delete", "Del", () => editor.editSelectedTrack("delete")),
    ];
  }

  function updateCuboidControls() {
    const { selectedCuboid: cuboid } = session;
    for (const { dimension, input } of dimensionInputs) {
      if (cuboid && input !== document.activeElement) input.value = cuboid[dimension].toFixed(2);
    }
    unobservableButton.disabled = !cuboid || Boolean(cuboid.isPlaceholder);
    setPressed(unobservableButton, cuboid?.observable === false);
  }

  session.addListener(["overview", "selection", "options"], () => {
    const state = JSON.stringify([session.selectedTrack, editor.mode, editor.newTrackCategory, editor.mergeCandidate]);
    if (state !== renderedState) setChildren(element, renderContent());
    renderedState = state;
  });
  session.addListener(["frame", "preview", "selection"], updateCuboidControls);
  return element;
}

/** @param {TrackSummary | undefined} track */
export function createTrackSwatch(track) {
  return createElement("span", { class: "swatch", style: { background: getTrackColor(track) } });
}
