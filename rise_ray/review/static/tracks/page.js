// The Tracks page, for one recording at a time.

/** @import { Workspace } from "../types.js" */
/** @import { MissingTracks, RecordingIds, TracksOverview } from "./types.js" */

import { getJson } from "../api-client.js";
import { getErrorMessage } from "../assertions.js";
import { createElement, createEmptyState, createSelect, setChildren, urlState } from "../dom.js";
import { startPolling } from "../edit-queue.js";
import { registerKeyBindings } from "../keyboard.js";
import { createBirdsEyeView } from "./birds-eye-view.js";
import { createCameraGrid } from "./camera-views.js";
import { TrackEditor } from "./editor.js";
import { registerPageKeys } from "./key-bindings.js";
import { TrackNavigator } from "./navigation.js";
import { createTabPanel } from "./panel.js";
import { TrackSession } from "./session.js";
import { createTimeline } from "./timeline.js";
import { createInspector, createToolbar } from "./toolbars.js";

/**
 * @param {HTMLElement} root
 * @param {Workspace} workspace
 */
export async function mountPage(root, { intersections }) {
  const entries = intersections.flatMap((intersection) =>
    intersection.recordings.map((recording) => ({ intersection, recording })),
  );
  const intersectionEntries = entries.filter(({ intersection }) => intersection.id === urlState.get("intersection"));
  const selected =
    intersectionEntries.find(({ recording }) => recording.id === urlState.get("recording")) ??
    intersectionEntries[0] ??
    entries[0];
  const selectedIndex = entries.indexOf(selected);
  const recordingIds = { intersection: selected.intersection.id, recording: selected.recording.id };
  /** @param {number} index */
  const openRecording = (index) => {
    const { intersection, recording } = entries[(index + entries.length) % entries.length];
    urlState.set({ intersection: intersection.id, recording: recording.id, frame: null, track: null });
    location.reload();
  };
  const choices = entries.map(({ intersection, recording }, index) => [
    String(index),
    `${intersection.id} / ${recording.id}`,
  ]);
  const recordingSelect = createSelect("Recording", choices, String(selectedIndex), (value) =>
    openRecording(Number(value)),
  );
  registerKeyBindings("Recordings", [
    {
      keys: ["PageUp", "PageDown"],
      label: "Previous, next recording",
      handler: (key) => openRecording(selectedIndex + (key === "PageDown" ? 1 : -1)),
    },
  ]);
  urlState.set(recordingIds);
  /** @param {HTMLElement} message */
  const showMessage = (message) =>
    setChildren(root, createElement("div", { class: "toolbar" }, recordingSelect), message);

  setChildren(root, createEmptyState("Reading the tracks…"));
  /** @type {TracksOverview | MissingTracks} */
  let overview;
  try {
    overview = await fetchOverview(recordingIds);
  } catch (error) {
    return showMessage(createEmptyState("These tracks cannot be shown", getErrorMessage(error)));
  }
  if (overview.stamp === null) {
    showMessage(renderMissingTracks(overview));
    startPolling(async () => {
      if ((await fetchOverview(recordingIds)).stamp) location.reload();
    });
    return;
  }
  const session = new TrackSession(recordingIds, selected.recording.fps, overview);
  const navigation = new TrackNavigator(session);
  const editor = new TrackEditor(session);
  const cameras = selected.intersection.cameras.filter(({ id }) => id in session.overview.cameras);
  setChildren(
    root,
    createToolbar(session, navigation, editor, recordingSelect),
    createCameraGrid(session, editor, cameras),
    createInspector(session, editor),
    createTimeline(session, editor),
    createElement("aside", {}, createBirdsEyeView(session, editor), createTabPanel(session, navigation, editor)),
  );
  registerPageKeys(session, navigation, editor);
  await session.showInitialFrame(Number(urlState.get("frame") ?? overview.frames[0]), urlState.get("track"));
  startPolling(() => session.refreshOverview());
}

/**
 * @param {RecordingIds} recordingIds
 * @returns {Promise<TracksOverview | MissingTracks>}
 */
function fetchOverview(recordingIds) {
  return getJson("tracks", recordingIds);
}

/** @param {MissingTracks} response */
function renderMissingTracks({ failure }) {
  if (failure)
    return createEmptyState(
      "Tracking failed in this recording",
      failure,
      "Correct the cause, and run `rise track` again.",
    );
  return createEmptyState(
    "This recording has no tracks yet",
    "Run `rise track` or `rise run` with this folder as --out. They will appear here.",
  );
}
