// The progress dialog: review counts and the edit rate of each question type.

/** @import { ReviewProgress } from "./types.js" */

import { getJson } from "../api-client.js";
import { createElement, setChildren, showDialog } from "../dom.js";
import { formatCount } from "./formatting.js";

const COLUMN_TITLES = [
  "Questions",
  "Checked",
  "Twice",
  "Accepted",
  "Revised",
  "Deleted",
  "Added",
  "Doubtful",
  "Not applied",
  "Edit rate",
];

/**
 * @param {string} typeName
 * @param {Record<string, number | undefined>} counts
 */
function renderProgressRow(typeName, counts) {
  const { all = 0, checked = 0, confirmed = 0, adjudicated = 0, doubtful = 0, lapsed = 0 } = counts;
  const { accepted = 0, revised = 0, deleted = 0, added = 0 } = counts;
  const checkedTwiceCount = confirmed + adjudicated;
  const reviewedCount = checked + checkedTwiceCount;
  const editRate = reviewedCount ? `${((100 * (revised + deleted + added)) / reviewedCount).toFixed(1)}%` : "";
  const cellTexts = [all, reviewedCount, checkedTwiceCount, accepted, revised, deleted, added, doubtful, lapsed].map(
    (count) => (count ? formatCount(count) : ""),
  );
  const progressBar = createElement("progress", {
    max: all || 1,
    value: reviewedCount,
    "aria-label": `${typeName}, checked`,
  });
  return createElement(
    "tr",
    {},
    createElement("td", {}, typeName),
    createElement("td", {}, progressBar),
    [...cellTexts, editRate].map((text) => createElement("td", { class: "number" }, text)),
  );
}

/** @param {ReviewProgress} progress */
function renderProgress({ uncounted, types, audit }) {
  /** @type {Record<string, number>} */
  const totals = {};
  for (const counts of Object.values(types)) {
    for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  }
  const header = createElement(
    "tr",
    {},
    createElement("th", {}, "Type"),
    createElement("th"),
    COLUMN_TITLES.map((title) => createElement("th", { class: "number" }, title)),
  );
  const rows = Object.entries(types).map(([typeName, counts]) => renderProgressRow(typeName, counts));
  return [
    createElement(
      "h2",
      {},
      uncounted ? `Progress: ${formatCount(uncounted)} clips are still being counted` : "Progress",
    ),
    (audit.length > 0 ? audit : ["Nobody has answered the audit yet."]).map((sentence) =>
      createElement("p", { class: "muted" }, sentence),
    ),
    createElement(
      "table",
      {},
      createElement("thead", {}, header),
      createElement("tbody", {}, renderProgressRow("All", totals), rows),
    ),
  ];
}

/** Opens the dialog, and updates it until the server has counted every sample. */
export async function showProgressDialog() {
  const content = createElement("div", { class: "progress" }, "Counting…");
  const dialog = showDialog(content);
  dialog.onkeydown = (event) => {
    if (event.key !== "p") return;
    event.preventDefault();
    dialog.close();
  };
  while (dialog.open) {
    /** @type {ReviewProgress} */
    const progress = await getJson("questions/progress");
    setChildren(content, renderProgress(progress));
    if (!progress.uncounted) return;
  }
}
