// The Tracks page's keyboard shortcuts.

/** @import { KeyBinding } from "../types.js" */
/** @import { TrackEditor } from "./editor.js" */
/** @import { TrackNavigator } from "./navigation.js" */
/** @import { TrackSession } from "./session.js" */
/** @import { Dimension } from "./types.js" */

import { showToast } from "../dom.js";
import { registerKeyBindings } from "../keyboard.js";
import { CATEGORIES } from "./editor.js";

const TRANSLATION_STEP_METERS = 0.1;
const ROTATION_STEP_RADIANS = Math.PI / 180;
const RESIZE_STEP_METERS = 0.05;
const SHIFT_MULTIPLIER = 5;
/** The keys that update the cuboid preview. Any other key commits it first. */
const PREVIEW_KEY_PATTERN = /^([wasdqelbh]|shift)$/i;

/**
 * Binds a backward key and a forward key.
 * @param {string[]} keys
 * @param {string} label
 * @param {(direction: number) => unknown} onStep Receives -1 for the first key and 1 for the second.
 * @returns {KeyBinding}
 */
function createStepBinding(keys, label, onStep) {
  return { keys, label, handler: (key) => onStep(key === keys[0] ? -1 : 1), allowRepeat: true };
}

/**
 * @param {TrackSession} session
 * @param {TrackNavigator} navigation
 * @param {TrackEditor} editor
 */
export function registerPageKeys(session, navigation, editor) {
  const hasSelection = () => Boolean(session.selectedTrack);
  // A key that is pressed while the next frame is loading must not edit the previous frame.
  const hasEditableCuboid = () =>
    Boolean(session.selectedCuboid) && session.displayed?.frame === session.requestedFrame;
  const isInFrame = () => hasEditableCuboid() && !session.selectedCuboid?.isPlaceholder;
  const isMerging = () => editor.mode === "merge";
  /**
   * @param {string[]} keys The positive direction, then the negative one.
   * @param {string} label
   * @param {(stepCount: number) => unknown} onStep
   * @returns {KeyBinding}
   */
  const createPoseBinding = (keys, label, onStep) => ({
    keys: [...keys, ...keys.map((key) => `Shift+${key}`)],
    label,
    handler: (key) => onStep((key.endsWith(keys[0]) ? 1 : -1) * (key.startsWith("Shift") ? SHIFT_MULTIPLIER : 1)),
    isEnabled: hasEditableCuboid,
    allowRepeat: true,
  });
  /**
   * @param {string} key
   * @param {Dimension} dimension
   * @param {string} label
   */
  const createResizeBinding = (key, dimension, label) => ({
    ...createStepBinding([`Shift+${key}`, key], label, (direction) =>
      editor.resizeCuboid(dimension, direction * RESIZE_STEP_METERS),
    ),
    isEnabled: hasEditableCuboid,
  });
  const approveAndAdvance = () => {
    editor.approveTrack();
    navigation.stepQueue(1);
  };

  // One edit is saved when a key is released, however long it was held.
  addEventListener("keyup", ({ key }) => {
    if (key.length === 1) editor.commitPreview();
  });
  addEventListener(
    "keydown",
    ({ key, ctrlKey, metaKey }) => {
      if (ctrlKey || metaKey || !PREVIEW_KEY_PATTERN.test(key)) editor.commitPreview();
    },
    { capture: true },
  );
  addEventListener("blur", () => editor.commitPreview());

  registerKeyBindings("Time", [
    createStepBinding(["ArrowLeft", "ArrowRight"], "One frame", (direction) => navigation.stepFrames(direction)),
    createStepBinding(["Shift+ArrowLeft", "Shift+ArrowRight"], "One second", (direction) =>
      navigation.stepFrames(direction * Math.ceil(session.fps)),
    ),
    { keys: ["Space"], label: "Play or pause", handler: () => navigation.togglePlayback() },
    createStepBinding(["Home", "End"], "The track's first, last frame", (direction) => navigation.seekToEnd(direction)),
    createStepBinding([",", "."], "Its edited frames", (direction) =>
      navigation.seekToNearest(session.trajectory?.edited ?? [], direction),
    ),
    { keys: ["g"], label: "Go to a frame", handler: () => navigation.promptForFrame() },
  ]);
  registerKeyBindings("Choosing", [
    {
      keys: ["Enter"],
      label: "Merge with the proposed track",
      handler: () => editor.handleTrackClick(editor.mergeCandidate?.name),
      isEnabled: isMerging,
    },
    { keys: ["t"], label: "Propose another", handler: () => editor.cycleMergeCandidate(), isEnabled: isMerging },
    createStepBinding(["ArrowUp", "ArrowDown"], "Through the queue", (direction) => navigation.stepQueue(direction)),
    { keys: ["Enter"], label: "It is right: next in the queue", handler: approveAndAdvance },
    createStepBinding(["Shift+t", "t"], "Through this frame's tracks", (direction) => navigation.cycleTrack(direction)),
    {
      keys: ["Escape"],
      label: "Cancel, or select nothing",
      handler: () => (editor.mode ? editor.setMode(null) : session.selectTrack(null)),
    },
  ]);
  registerKeyBindings("The cuboid (Shift: five times as far)", [
    createPoseBinding(["w", "s"], "Forwards, back", (stepCount) =>
      editor.moveCuboid(stepCount * TRANSLATION_STEP_METERS, 0, 0),
    ),
    createPoseBinding(["a", "d"], "Left, right", (stepCount) =>
      editor.moveCuboid(0, stepCount * TRANSLATION_STEP_METERS, 0),
    ),
    createPoseBinding(["q", "e"], "Turn", (stepCount) => editor.moveCuboid(0, 0, stepCount * ROTATION_STEP_RADIANS)),
    {
      keys: ["k"],
      label: "Keep it here in this frame",
      handler: () => editor.moveCuboid(0, 0, 0),
      isEnabled: hasEditableCuboid,
    },
    { keys: ["Drag"], label: "Move it; from above, also by its handles" },
  ]);
  registerKeyBindings("The whole track", [
    createResizeBinding("l", "length", "Shorter, longer"),
    createResizeBinding("b", "width", "Narrower, broader"),
    createResizeBinding("h", "height", "Lower, higher"),
    {
      keys: CATEGORIES.map((_, index) => String(index + 1)),
      label: CATEGORIES.join(", "),
      handler: (key) => editor.setCategory(CATEGORIES[Number(key) - 1]),
      isEnabled: () => hasSelection() || editor.mode === "add",
    },
    {
      keys: ["f"],
      label: "Swap front and rear",
      handler: () => editor.editSelectedTrack("reverse"),
      isEnabled: hasEditableCuboid,
    },
    {
      keys: ["n"],
      label: "Add a track",
      handler: () => editor.setMode("add"),
      isEnabled: () => Boolean(session.overview.region),
    },
    { keys: ["m"], label: "Merge another into it", handler: () => editor.setMode("merge"), isEnabled: hasSelection },
    {
      keys: ["x"],
      label: "Split it before this frame",
      handler: () => editor.editSelectedTrack("split"),
      isEnabled: hasSelection,
    },
    {
      keys: ["Delete", "Backspace"],
      label: "Delete it",
      handler: () => editor.editSelectedTrack("delete"),
      isEnabled: hasSelection,
    },
  ]);
  registerKeyBindings("Evaluation", [
    createStepBinding(["[", "]"], "Through the sampled frames", (direction) =>
      navigation.seekToSampledFrame(direction),
    ),
    {
      keys: ["v"],
      label: "Verify this frame, and go on",
      handler: () => verifyAndAdvance(session, navigation, editor),
    },
    { keys: ["Shift+v"], label: "Take that mark off", handler: () => editor.setFrameVerified(false) },
    {
      keys: ["u"],
      label: "Unobservable from here, or no longer",
      handler: () => editor.toggleObservable(),
      isEnabled: isInFrame,
    },
  ]);
  registerKeyBindings("Showing", [
    { keys: ["z"], label: "Zoom in on the track and follow it", handler: () => session.toggleOption("follow") },
    { keys: ["o"], label: "Masks", handler: () => session.toggleOption("masks") },
    { keys: ["c"], label: "Other cuboids", handler: () => session.toggleOption("cuboids") },
  ]);
}

/**
 * Verifies the current frame. If it is in the evaluation sample, seeks to the next sampled frame.
 * @param {TrackSession} session
 * @param {TrackNavigator} navigation
 * @param {TrackEditor} editor
 */
export function verifyAndAdvance(session, navigation, editor) {
  const isSampled = session.overview.sample.flat().includes(session.requestedFrame);
  if (!editor.setFrameVerified(true) || !isSampled) return;
  if (!navigation.seekToSampledFrame(1)) showToast("That was this recording's last sampled frame.", "success");
}
