// The Questions page: a toolbar of review passes, the clip, and the question's panel.

/** @import { Workspace } from "../types.js" */

import { createElement, createEmptyState, createSelect, setChildren, setPressed, urlState } from "../dom.js";
import { startPolling } from "../edit-queue.js";
import { createButton, DIGIT_KEYS, registerKeyBindings } from "../keyboard.js";
import { AuditSession } from "./audit.js";
import { getActiveEditor, isEditing } from "./editor.js";
import { formatClipName, formatCount } from "./formatting.js";
import { QuestionLayout } from "./layout.js";
import { showProgressDialog } from "./progress.js";
import { REVIEW_PASSES, ReviewQueues } from "./queues.js";
import { showSearchDialog } from "./search.js";
import { QuestionSession } from "./session.js";

const RECOUNT_INTERVAL_MS = 30_000;
const PASS_NAMES = Object.keys(REVIEW_PASSES);

/**
 * @param {HTMLElement} root
 * @param {Workspace} workspace
 */
export async function mountPage(root, workspace) {
  let activePass = PASS_NAMES.find((name) => name === urlState.get("pass")) ?? "first";
  const passTabs = PASS_NAMES.map((name) => {
    const counter = createElement("span", { class: "count" });
    return {
      name,
      counter,
      button: createButton([REVIEW_PASSES[name].title, counter], null, () => selectPass(name), { "data-pass": name }),
    };
  });
  const flaggedBadge = createElement("span", { class: "badge warning" });
  const progressBar = createElement("progress", { "aria-label": "First pass" });
  const progressLabel = createElement("span", { class: "muted" });
  const queues = new ReviewQueues(renderCounts);
  queues.typeFilter = urlState.get("type");
  if (!(await queues.loadOverview({ recount: false }))) {
    return setChildren(
      root,
      createEmptyState(
        "There are no questions to review yet",
        "`rise qa` or `rise run` writes them. Load this page again afterwards.",
      ),
    );
  }
  if (queues.typeFilter && !queues.getQuestionType(queues.typeFilter)) {
    queues.typeFilter = null;
    await queues.loadOverview({ recount: false });
  }
  const layout = new QuestionLayout(workspace);
  const session = new QuestionSession(layout, queues);
  const audit = new AuditSession(layout, queues, () => activePass === "audit");

  /** @returns {void} */
  function renderCounts() {
    for (const { name, counter } of passTabs) {
      const count =
        name === "audit" ? queues.auditRemainingCount : queues.countQuestions(...REVIEW_PASSES[name].queues);
      setChildren(counter, formatCount(count));
    }
    const totalCount = queues.countQuestions(null);
    const flaggedCount = queues.countQuestions("flagged");
    const reviewedCount = totalCount - queues.countQuestions("flagged", "first");
    flaggedBadge.textContent = `${formatCount(flaggedCount)} flagged`;
    flaggedBadge.hidden = flaggedCount === 0;
    progressBar.max = totalCount || 1;
    progressBar.value = reviewedCount;
    progressLabel.textContent = `${formatCount(reviewedCount)} of ${formatCount(totalCount)} seen`;
  }

  /**
   * @param {string} passName
   * @param {string | null} [sampleName]
   * @param {string | null} [questionId]
   * @returns {Promise<void>}
   */
  async function selectPass(passName, sampleName, questionId) {
    const isLeavingAudit = activePass === "audit" && passName !== activePass;
    activePass = passName;
    urlState.set({ pass: passName });
    for (const { name, button } of passTabs) setPressed(button, name === passName);
    audit.closeEditor();
    session.stopPass();
    if (isLeavingAudit) await queues.loadOverview({ recount: true }); // The audit may have flagged questions.
    if (activePass !== passName) return;
    await (passName === "audit" ? audit.startAudit() : session.startPass(passName, sampleName, questionId));
  }

  /** @param {string} typeName Empty for all types. */
  async function setTypeFilter(typeName) {
    queues.typeFilter = typeName || null;
    urlState.set({ type: queues.typeFilter });
    await queues.loadOverview({ recount: true });
    await selectPass(activePass);
  }

  async function recountQueues() {
    do {
      await queues.loadOverview({ recount: true });
      if (session.isIdle) await session.startPass(activePass);
    } while (queues.uncountedSampleCount);
    await session.refreshSample();
    root.dataset.counted = "";
  }

  function showClipSearch() {
    const items = queues.samples.map((sample) => ({
      name: formatClipName(sample),
      description: sample.split ?? "",
      sample,
    }));
    showSearchDialog("Go to a clip", items, ({ sample }) =>
      selectPass(activePass === "audit" ? "all" : activePass, sample.name),
    );
  }

  /** @param {number} direction 1 or -1. */
  function cyclePass(direction) {
    return selectPass(PASS_NAMES[(PASS_NAMES.indexOf(activePass) + direction + PASS_NAMES.length) % PASS_NAMES.length]);
  }

  const typeChoices = [["", "All types"], ...queues.questionTypes.map(({ name }) => name).sort()];
  const toolbar = createElement(
    "div",
    { class: "toolbar" },
    passTabs.map(({ button }) => button),
    flaggedBadge,
    createElement("span", { class: "grow" }),
    progressBar,
    progressLabel,
    createSelect("Type", typeChoices, queues.typeFilter ?? "", setTypeFilter),
    createButton("Clips", "g", showClipSearch),
    createButton("Progress", "p", showProgressDialog),
  );
  setChildren(root, toolbar, layout.content, layout.message);
  registerQuestionKeys(session);
  const canNavigate = () => activePass === "audit" || !isEditing();
  registerKeyBindings("Passes", [
    {
      keys: ["q", "Shift+q"],
      label: "Next or previous pass",
      handler: (key) => cyclePass(key === "q" ? 1 : -1),
      isEnabled: canNavigate,
    },
    { keys: ["g"], label: "Go to a clip", handler: showClipSearch, isEnabled: canNavigate },
    { keys: ["p"], label: "Progress and edit rates", handler: showProgressDialog },
  ]);
  await selectPass(activePass, urlState.get("clip"), urlState.get("question"));
  recountQueues().finally(() => startPolling(recountQueues, RECOUNT_INTERVAL_MS));
  startPolling(() => session.refreshSample());
}

/** @param {QuestionSession} session */
function registerQuestionKeys(session) {
  const isEnabled = () => session.acceptsInput;
  const canChooseOption = () => session.acceptsInput || isEditing();
  /** @param {string} key */
  const chooseOption = (key) => (getActiveEditor() ?? session).chooseOptionAt(DIGIT_KEYS.indexOf(key));
  registerKeyBindings("Questions", [
    { keys: ["a", "Enter"], label: "Accept", isEnabled, handler: () => session.acceptQuestion() },
    {
      keys: DIGIT_KEYS.slice(0, 4),
      label: "Answer with that option",
      isEnabled: canChooseOption,
      handler: chooseOption,
    },
    { keys: DIGIT_KEYS.slice(4), label: "Or a later one", isEnabled: canChooseOption, handler: chooseOption },
    { keys: ["r"], label: "Revise answer, refs or wording", isEnabled, handler: () => session.reviseQuestion() },
    { keys: ["x"], label: "Delete", isEnabled, handler: () => session.deleteQuestion() },
    { keys: ["d"], label: "Doubt: send it to adjudication", isEnabled, handler: () => session.requestAdjudication() },
    { keys: ["n"], label: "Add a question", isEnabled, handler: () => session.addQuestion() },
    { keys: ["v"], label: "Show the next person's version", isEnabled, handler: () => session.toggleVersion() },
    {
      keys: ["."],
      label: "Skip to the next that waits",
      isEnabled,
      allowRepeat: true,
      handler: () => session.showNextQueuedCase(),
    },
    {
      keys: ["ArrowUp", "ArrowDown"],
      label: "Up or down the list",
      isEnabled,
      allowRepeat: true,
      handler: (key) => session.showAdjacentCase(key === "ArrowUp" ? -1 : 1),
    },
    {
      keys: ["PageUp", "PageDown"],
      label: "Previous or next clip",
      isEnabled,
      handler: (key) => session.showAdjacentSample(key === "PageUp" ? -1 : 1),
    },
  ]);
}
