// The card of the question under review, and the list of its sample's questions.

/** @import { AnswerVersion, CardActions, Question, QuestionType, ReviewCase } from "./types.js" */

import { createElement } from "../dom.js";
import { createButton } from "../keyboard.js";
import { getResolvedAnswer, renderOptionList, renderText, summarizeAnswer } from "./formatting.js";

/** @type {Record<string, string>} */
const STAGE_LABELS = { checked: "once", confirmed: "twice", adjudicated: "adjudicated" };
/** @type {Record<string, string>} */
const OUTCOME_CLASSES = { accepted: "success", revised: "warning", deleted: "error", added: "new" };

/** @param {Question | null} question */
function renderAnswer(question) {
  return question ? summarizeAnswer(question.format, getResolvedAnswer(question)) : "no question";
}

/** @param {ReviewCase} reviewCase */
function renderStatusBadge({ stage, outcome, flagged, isSaving }) {
  /** @type {(text: string, className: string) => HTMLElement} */
  const createBadge = (text, className) => createElement("span", { class: `badge ${className}` }, text);
  if (isSaving) return createBadge("saving", "muted");
  if (outcome) return createBadge(`${outcome} · ${STAGE_LABELS[stage]}`, OUTCOME_CLASSES[outcome]);
  if (stage === "doubtful") return createBadge("doubtful", "warning");
  if (stage === "lapsed") return createBadge("not applied", "error");
  return flagged && createBadge("flagged", "warning");
}

/** @param {ReviewCase} reviewCase */
function renderStageNotice({ stage, problem, flagged, own: isAdded }) {
  const instruction = isAdded ? "Keep it as your own, or dismiss it." : "Check it again.";
  const text = {
    doubtful: `Withheld from the shards: ${problem}. Choose the version that stands.`,
    lapsed: `This edit is not applied: ${problem}. ${instruction}`,
    new: flagged && "Flagged: the answers below disagree.",
  }[stage];
  return text && createElement("p", { class: "notice" }, text);
}

/**
 * Lists who answered with `option`.
 * @param {AnswerVersion[]} versions
 * @param {string} option
 */
function renderOptionAuthors(versions, option) {
  const matches = versions.filter(
    ({ question, did }) => question && did !== "doubted" && getResolvedAnswer(question) === option,
  );
  return (
    versions.length > 1 &&
    createElement("span", { class: "muted" }, [...new Set(matches.map(({ by }) => by))].join(", "))
  );
}

/**
 * @param {AnswerVersion} version
 * @param {boolean} isSelected
 * @param {() => unknown} onClick
 */
function renderVersionRow({ by, did, time, note, question }, isSelected, onClick) {
  const title = time ? new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : null;
  return createElement(
    "li",
    { "aria-selected": isSelected, onclick: onClick, title },
    createElement("b", {}, by),
    ` ${did}`,
    question && [": ", createElement("span", { class: "muted" }, renderAnswer(question))],
    note && createElement("q", {}, note),
  );
}

/**
 * @param {ReviewCase} reviewCase
 * @param {number | null} versionIndex The version to display, or null for the one in effect.
 * @param {QuestionType | undefined} questionType
 * @param {CardActions} actions
 */
export function renderQuestionCard(reviewCase, versionIndex, questionType, actions) {
  const { versions } = reviewCase;
  const question = versionIndex === null ? reviewCase.question : versions[versionIndex].question;
  const displayed = question ?? reviewCase.subject;
  const isOrphaned = reviewCase.stage === "lapsed" && reviewCase.own;
  let acceptLabel = isOrphaned ? "Keep" : "Accept";
  if (!question) acceptLabel = "Confirm deletion";
  else if (versionIndex !== null) acceptLabel = "Take this version";
  const versionRows = versions.map((version, index) =>
    renderVersionRow(version, index === versionIndex, () => actions.onSelectVersion(index)),
  );
  return createElement(
    "section",
    { class: "card", "data-id": reviewCase.id },
    createElement(
      "div",
      { class: "row" },
      createElement("h2", {}, displayed.type),
      createElement("span", { class: "muted grow" }, displayed.scope),
      renderStatusBadge(reviewCase),
    ),
    renderStageNotice(reviewCase),
    createElement("p", { class: question ? "wording" : "wording deleted" }, renderText(displayed.text)),
    displayed.format === "choice"
      ? renderOptionList(
          displayed,
          questionType,
          question && getResolvedAnswer(question),
          actions.onChooseOption,
          (option) => renderOptionAuthors(versions, option),
        )
      : createElement("p", { class: "success sentence" }, "Answer: ", renderAnswer(question)),
    createElement(
      "div",
      { class: "row actions" },
      createButton(acceptLabel, "a", actions.onAccept, { class: "primary" }),
      createButton("Revise", "r", actions.onRevise),
      question && createButton(isOrphaned ? "Dismiss" : "Delete", "x", actions.onDelete),
      createButton("Doubt", "d", actions.onDoubt),
    ),
    versions.some(({ did }) => did !== "answered") && createElement("ul", { class: "list versions" }, versionRows),
  );
}

/**
 * @param {ReviewCase[]} cases
 * @param {ReviewCase} selectedCase
 * @param {(reviewCase: ReviewCase) => unknown} onSelect
 */
export function renderCaseList(cases, selectedCase, onSelect) {
  const rows = cases.map((reviewCase) =>
    createElement(
      "li",
      { "aria-selected": reviewCase === selectedCase, "data-id": reviewCase.id, onclick: () => onSelect(reviewCase) },
      createElement("span", {}, reviewCase.subject.type),
      createElement("span", { class: "muted grow" }, reviewCase.question && renderAnswer(reviewCase.question)),
      renderStatusBadge(reviewCase),
    ),
  );
  return createElement("ul", { class: "list cases", "aria-label": "This clip's questions" }, rows);
}
