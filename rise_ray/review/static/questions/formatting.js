// Formatting of questions, options and answers.

/** @import { Child } from "../types.js" */
/** @import { Answer, Clip, Question, QuestionDraft, QuestionType } from "./types.js" */

import { createElement } from "../dom.js";
import { createButton, createKeyLabel, DIGIT_KEYS } from "../keyboard.js";
import { getRefColor } from "./shapes.js";

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en");
}

/** @param {Clip} clip */
export function formatClipName({ intersection, recording, camera, start }) {
  return `${intersection} · ${recording} · ${camera} · ${start} s`;
}

/**
 * Renders `text` with each ref placeholder, such as {0}, as a label in the color of its box.
 * @param {string} text
 */
export function renderText(text) {
  return text.split(/\{(\d+)\}/).map((part, index) => {
    if (index % 2 === 0) return part;
    const refIndex = Number(part);
    return createElement("b", { class: "ref", style: { color: getRefColor(refIndex) } }, `ref ${refIndex + 1}`);
  });
}

/**
 * Returns the answer as an Oracle gives it: for a choice question, the option's text instead of its letter.
 * @param {Question} question
 * @returns {Answer}
 */
export function getResolvedAnswer({ format, options, answer }) {
  return format === "choice" && options && typeof answer === "string" ? options[answer] : answer;
}

/**
 * @param {string} format
 * @param {Answer} answer A resolved answer.
 */
export function summarizeAnswer(format, answer) {
  if (!Array.isArray(answer)) return renderText(answer ?? "");
  const count = answer.filter(Boolean).length;
  if (count === 0) return "none";
  let nouns = format === "lines" ? ["line", "lines"] : ["box", "boxes"];
  if (format === "interactions") nouns = answer[0]?.length === 2 ? ["pair", "pairs"] : ["road user", "road users"];
  return `${count} ${nouns[count === 1 ? 0 : 1]}`;
}

/**
 * Returns the options of `question`, followed by the other options of its type.
 * @param {QuestionDraft} question
 * @param {QuestionType | undefined} questionType
 */
export function listOptions(question, questionType) {
  return [...new Set([...Object.values(question.options ?? {}), ...(questionType?.options ?? [])])];
}

/**
 * Renders a button for each option.
 * @param {QuestionDraft} question
 * @param {QuestionType | undefined} questionType
 * @param {Answer} selectedOption
 * @param {(option: string) => unknown} onChoose
 * @param {(option: string) => Child} [renderAnnotation] Content to display beside an option.
 */
export function renderOptionList(question, questionType, selectedOption, onChoose, renderAnnotation) {
  const questionOptions = Object.values(question.options ?? {});
  const buttons = listOptions(question, questionType).map((option, index) => {
    const isUnlisted = questionOptions.length > 0 && !questionOptions.includes(option);
    const content = [
      DIGIT_KEYS[index] && createKeyLabel(DIGIT_KEYS[index]),
      createElement("span", { class: "grow" }, renderText(option)),
      renderAnnotation?.(option),
    ];
    const title = isUnlisted ? "Not among this question's options" : null;
    return createButton(content, null, () => onChoose(option), {
      "aria-pressed": option === selectedOption,
      class: isUnlisted ? "unlisted" : "",
      title,
    });
  });
  return createElement("div", { class: "options" }, buttons);
}
