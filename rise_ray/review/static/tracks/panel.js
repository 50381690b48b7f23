// The tab panel: the review queue, the evaluation sample and the edits.

/** @import { Child } from "../types.js" */
/** @import { TrackEditor } from "./editor.js" */
/** @import { TrackNavigator } from "./navigation.js" */
/** @import { TrackSession } from "./session.js" */
/** @import { EditSummary, QueueEntry, TracksOverview } from "./types.js" */

import { createElement, createEmptyState, scrollToSelectedItem, setChildren } from "../dom.js";
import { createButton, createKeyLabel } from "../keyboard.js";
import { createTrackSwatch } from "./toolbars.js";

const MAX_ROW_COUNT = 200;

/**
 * @param {number} frame
 * @param {number} fps
 */
function formatSeconds(frame, fps) {
  return `${(frame / fps).toFixed(1)} s`;
}

/** @param {TracksOverview} overview */
function getUnappliedEdits({ edits }) {
  return edits.filter(({ problem }) => problem);
}

/**
 * Whether `frame` has a verification that is still valid.
 * @param {TracksOverview} overview
 * @param {number} frame
 */
function isFrameVerified({ verified }, frame) {
  return frame in verified && !verified[frame].problem;
}

/**
 * @param {TracksOverview} overview
 * @param {number[]} frames
 */
function countVerifiedFrames(overview, frames) {
  return frames.filter((frame) => isFrameVerified(overview, frame)).length;
}

/**
 * @param {TrackSession} session
 * @param {TrackNavigator} navigation
 */
function renderQueueTab(session, navigation) {
  const {
    selectedName,
    overview: { queue },
  } = session;
  if (queue.length === 0)
    return createEmptyState("No road user was tracked", "Look at the calibration with `rise check --pictures`.");
  const currentIndex = Math.max(
    queue.findIndex(({ track, done }) => (selectedName ? track === selectedName : !done)),
    0,
  );
  // The window of rows advances in steps of half its size, with a margin on both sides of the current row.
  const windowStep = MAX_ROW_COUNT / 2;
  const startIndex = Math.max(Math.floor(currentIndex / windowStep) * windowStep - windowStep / 2, 0);
  /** @param {QueueEntry} entry */
  const renderRow = ({ track: name, done, weight, reason, frame }) => {
    const track = session.getTrack(name);
    return createElement(
      "li",
      {
        class: done ? "done" : "",
        "aria-selected": name === selectedName,
        onclick: () => navigation.inspectTrack(name, frame),
      },
      createTrackSwatch(track),
      createElement("span", { class: "name" }, track ? `${name} ${track.category}` : `${name} removed`),
      createElement("span", { class: "grow muted" }, reason),
      done
        ? createElement("span", { class: "success" }, "✓")
        : createElement("meter", { value: weight, title: `Doubt ${weight.toFixed(2)}` }),
    );
  };
  return [
    createElement(
      "p",
      { class: "muted" },
      "Most doubtful first. ",
      createKeyLabel("ArrowDown"),
      " next, ",
      createKeyLabel("Enter"),
      " it is right.",
    ),
    createElement("ul", { class: "list queue" }, queue.slice(startIndex, startIndex + MAX_ROW_COUNT).map(renderRow)),
  ];
}

/** @param {TrackSession} session */
function renderSampleTab(session) {
  const { overview, fps } = session;
  const { sample: clips, verified } = overview;
  if (clips.length === 0)
    return createEmptyState("Nothing to evaluate", "Only cuboids are evaluated, and they need calibrated cameras.");
  /** @param {number} frame */
  const renderFrameButton = (frame) => {
    const statusClass = isFrameVerified(overview, frame) ? "success" : "warning";
    return createButton(String(frame), null, () => session.seekToFrame(frame), {
      class: frame in verified ? statusClass : "",
      "aria-pressed": frame === session.requestedFrame,
      title: verified[frame]?.problem,
    });
  };
  /**
   * @param {string} title
   * @param {number[]} frames
   */
  const renderSection = (title, frames) =>
    createElement(
      "section",
      {},
      createElement("h3", {}, `${title} · ${countVerifiedFrames(overview, frames)} of ${frames.length} verified`),
      createElement("div", { class: "cells" }, frames.map(renderFrameButton)),
    );
  const unsampledFrames = Object.keys(verified)
    .map(Number)
    .filter((frame) => !clips.flat().includes(frame));
  return [
    createElement(
      "p",
      { class: "muted" },
      "Correct every box of a frame, mark with ",
      createKeyLabel("u"),
      " what no camera could see, then press ",
      createKeyLabel("v"),
      ". ",
      createElement("code", {}, "rise evaluate-tracks"),
      " scores the unedited tracks on these frames.",
    ),
    clips.map((clip) =>
      renderSection(`${formatSeconds(clip[0], fps)} to ${formatSeconds(clip[clip.length - 1], fps)}`, clip),
    ),
    unsampledFrames.length > 0 && renderSection("Outside the sample", unsampledFrames),
  ];
}

/**
 * @param {TrackSession} session
 * @param {TrackNavigator} navigation
 * @param {TrackEditor} editor
 */
function renderEditsTab(session, navigation, editor) {
  const { edits } = session.overview;
  if (edits.length === 0)
    return createEmptyState("No edits yet", "Each is saved as it is made. The next `rise run` applies them.");
  /**
   * @param {MouseEvent} event
   * @param {string[]} editIds
   */
  const revertEdits = (event, editIds) => {
    event.stopPropagation();
    for (const editId of editIds) editor.correctionLog.revertEdit(editId);
  };
  /** @param {EditSummary} edit */
  const renderRow = ({ id, author, time, summary, frame, tracks: [trackName], problem, rivals: conflictingIds }) => {
    const trackNumber = session.getTrack(trackName)?.number ?? (/^\d{1,9}$/.test(trackName) ? trackName : null);
    const timestamp = new Date(time).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    return createElement(
      "li",
      { class: problem ? "notice" : "", onclick: () => navigation.inspectTrack(trackName, frame) },
      createElement(
        "span",
        { class: "grow" },
        createElement(
          "p",
          {},
          trackNumber !== null && createElement("strong", {}, `Track ${trackNumber}: `),
          `${summary} at ${formatSeconds(frame, session.fps)}`,
        ),
        createElement("p", { class: "muted" }, `${author}, ${timestamp}`),
        problem && createElement("p", { class: "warning" }, `Not applied: ${problem}.`),
      ),
      conflictingIds.length > 0 &&
        createButton("Keep this", null, (event) => revertEdits(event, conflictingIds), { class: "primary" }),
      createButton("Withdraw", null, (event) => revertEdits(event, [id]), { class: problem ? "" : "borderless muted" }),
    );
  };
  const recentEdits = edits
    .filter(({ problem }) => !problem)
    .slice(-MAX_ROW_COUNT)
    .reverse();
  return createElement(
    "ul",
    { class: "list edits" },
    [...getUnappliedEdits(session.overview), ...recentEdits].map(renderRow),
  );
}

/**
 * @param {TrackSession} session
 * @param {TrackNavigator} navigation
 * @param {TrackEditor} editor
 */
export function createTabPanel(session, navigation, editor) {
  const tabList = createElement("div", { class: "tabs", role: "tablist" });
  const tabContent = createElement("div", { class: "panel", role: "tabpanel" });
  /** @type {Record<string, () => Child>} */
  const tabRenderers = {
    Queue: () => renderQueueTab(session, navigation),
    Sample: () => renderSampleTab(session),
    Edits: () => renderEditsTab(session, navigation, editor),
  };
  let activeTab = "Queue";
  let unappliedCount = 0;

  /** @param {string} name */
  function selectTab(name) {
    activeTab = name;
    renderPanel();
  }

  function renderPanel() {
    const { overview } = session;
    const sampledFrames = overview.sample.flat();
    const counters = {
      Queue: createElement("span", { class: "muted" }, String(overview.queue.filter(({ done }) => !done).length)),
      Sample: createElement(
        "span",
        { class: "muted" },
        `${countVerifiedFrames(overview, sampledFrames)}/${sampledFrames.length}`,
      ),
      Edits:
        unappliedCount > 0
          ? createElement("span", { class: "badge error" }, `${unappliedCount} not applied`)
          : createElement("span", { class: "muted" }, String(overview.edits.length)),
    };
    const tabs = Object.entries(counters).map(([name, counter]) =>
      createButton([name, counter], null, () => selectTab(name), { role: "tab", "aria-selected": name === activeTab }),
    );
    setChildren(tabList, tabs);
    const { scrollTop } = tabContent;
    setChildren(tabContent, tabRenderers[activeTab]());
    tabContent.scrollTop = scrollTop;
    scrollToSelectedItem(tabContent);
  }

  session.addListener(["overview"], () => {
    const previousCount = unappliedCount;
    unappliedCount = getUnappliedEdits(session.overview).length;
    if (unappliedCount > previousCount) activeTab = "Edits";
  });
  session.addListener(["overview", "selection"], renderPanel);
  session.addListener(["frame"], () => {
    if (activeTab === "Sample") renderPanel();
  });
  return createElement("div", { class: "lists" }, tabList, tabContent);
}
