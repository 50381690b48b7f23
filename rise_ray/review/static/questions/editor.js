// The editor for a revision, a new question, or a blind answer in the audit.

/** @import { ClipPlayer } from "./player.js" */
/** @import { Answer, EditorOptions, QuestionDraft, QuestionType } from "./types.js" */

import { createElement, setChildren, showToast } from "../dom.js";
import { createButton, registerKeyBindings } from "../keyboard.js";
import { DrawingTool } from "./drawing-tool.js";
import { listOptions, renderOptionList, renderText, summarizeAnswer } from "./formatting.js";
import { KEY_FRAMES } from "./player.js";
import { getAnswerItems } from "./shapes.js";

export const MAX_TEXT_LENGTH = 2000;
/**
 * By answer format.
 * @type {Record<string, string | undefined>}
 */
const DRAWING_HINTS = {
  boxes: "Drag to draw a box.",
  lines: "Drag from one end of a line to the other.",
  future_boxes: "Drag to draw its box in each of the three key frames.",
  interactions: "Drag to draw a road user's box.",
};
/** @type {QuestionEditor | null} */
let activeEditor = null;

export function getActiveEditor() {
  return activeEditor;
}

/**
 * @param {string} format
 * @returns {Answer}
 */
export function createEmptyAnswer(format) {
  if (format === "choice") return null;
  if (format === "text") return "";
  return format === "future_boxes" ? KEY_FRAMES.map(() => null) : [];
}

export class QuestionEditor {
  #isSaving = false;

  /**
   * Closes any other editor.
   * @param {ClipPlayer} player
   * @param {QuestionDraft} question Copied, not mutated.
   * @param {QuestionType | undefined} questionType
   * @param {EditorOptions} options
   */
  constructor(player, question, questionType, options) {
    const { title, isBlind = false, maskBoxes = [], trajectories = [], onSubmit, secondaryAction } = options;
    activeEditor?.close();
    activeEditor = this;
    const draft = structuredClone(question);
    this.draft = draft;
    this.questionType = questionType;
    this.isBlind = isBlind;
    this.onSubmit = onSubmit;
    this.secondaryAction = secondaryAction;
    const refCount = new Set(draft.text.match(/\{\d+\}/g)).size;
    const items = getAnswerItems(draft);
    const isPaired = draft.format === "interactions" && (items.length > 0 ? items[0]?.length === 2 : refCount < 2);
    this.drawingTool = new DrawingTool(
      player,
      draft,
      { refCount, areRefsLocked: isBlind, maskBoxes, trajectories, isPaired },
      () => this.#renderAnswer(),
    );
    const wording = isBlind
      ? createElement("p", { class: "wording" }, renderText(draft.text))
      : this.#createTextArea("text", "Wording");
    this.answerField = draft.format === "text" ? this.#createTextArea("answer", "Answer") : null;
    this.answerSection = createElement("div", { class: "answer" });
    const actions = createElement(
      "div",
      { class: "row actions" },
      !(isBlind && draft.format === "choice") &&
        createButton("Save", "Enter", () => this.submitDraft(), { class: "primary" }),
      createButton(secondaryAction.label, secondaryAction.key, secondaryAction.handler),
    );
    const heading = createElement(
      "div",
      { class: "row" },
      createElement("h2", { class: "grow" }, title),
      createElement("code", { class: "muted" }, draft.type),
    );
    this.element = createElement(
      "section",
      { class: "card editor" },
      heading,
      wording,
      this.answerField,
      this.answerSection,
      actions,
    );
    if (!isBlind) player.pauseAt(this.drawingTool.nextShapeKind === "future_boxes" ? KEY_FRAMES[0] : 0);
    this.#renderAnswer();
  }

  /** Call it once `element` is in the document. */
  focusAnswerField() {
    if (!this.drawingTool.nextShapeKind) this.answerField?.focus();
  }

  close() {
    this.drawingTool.detachFromViewer();
    if (activeEditor === this) activeEditor = null;
  }

  /** @param {number} index The option's position among the buttons. */
  chooseOptionAt(index) {
    const option = listOptions(this.draft, this.questionType).at(index);
    if (option !== undefined) this.#chooseOption(option);
  }

  async submitDraft() {
    const { text, refs, answer } = this.draft;
    const validationError = this.#getValidationError();
    if (validationError) return showToast(validationError);
    if (this.#isSaving) return;
    this.#isSaving = true;
    try {
      await this.onSubmit({ text, refs, answer });
    } finally {
      this.#isSaving = false;
    }
  }

  /** @param {string} option */
  #chooseOption(option) {
    this.draft.answer = option;
    if (this.isBlind) this.submitDraft();
    else this.#renderAnswer();
  }

  /**
   * @param {"text" | "answer"} field The draft's field to edit.
   * @param {string} label
   */
  #createTextArea(field, label) {
    const textArea = createElement("textarea", {
      value: String(this.draft[field]),
      rows: 3,
      maxLength: MAX_TEXT_LENGTH,
      "aria-label": label,
      placeholder: label,
    });
    textArea.oninput = () => {
      this.draft[field] = textArea.value;
    };
    textArea.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      this.submitDraft();
    };
    return textArea;
  }

  #getValidationError() {
    const { draft, drawingTool } = this;
    if (drawingTool.nextShapeKind === "ref") return `Draw ref ${draft.refs.length + 1} first.`;
    if (draft.answer === null) return "Choose an option first.";
    if (draft.format === "future_boxes" && getAnswerItems(draft).includes(null))
      return "Draw a box in each of the three key frames first.";
    return drawingTool.incompletePair ? "A pair needs its second road user." : null;
  }

  /** @returns {void} */
  #renderAnswer() {
    const { draft, drawingTool, questionType } = this;
    const { nextShapeKind } = drawingTool;
    const clickHint =
      drawingTool.maskBoxes.length > 0 && nextShapeKind !== "lines" ? " A click on a road user takes its box." : "";
    const dragHint =
      nextShapeKind === "ref"
        ? `Drag to draw ref ${draft.refs.length + 1}.`
        : nextShapeKind && DRAWING_HINTS[nextShapeKind];
    const togglePairing = () => {
      drawingTool.isPaired = !drawingTool.isPaired;
      this.#renderAnswer();
    };
    setChildren(
      this.answerSection,
      draft.format === "choice" &&
        renderOptionList(draft, questionType, draft.answer, (option) => this.#chooseOption(option)),
      draft.format in DRAWING_HINTS &&
        createElement(
          "div",
          { class: "row" },
          createElement("b", { class: "grow success" }, "Answer: ", summarizeAnswer(draft.format, draft.answer)),
          draft.format === "interactions" &&
            createButton("In pairs", null, togglePairing, { "aria-pressed": drawingTool.isPaired }),
          createButton("Remove", "Delete", () => drawingTool.deleteShape()),
        ),
      dragHint && createElement("p", { class: "muted" }, dragHint + clickHint),
    );
    if (this.answerSection.isConnected) this.focusAnswerField();
  }
}

export function isEditing() {
  return activeEditor !== null;
}

/**
 * @param {string} key
 * @param {string} label
 */
function createSecondaryBinding(key, label) {
  return {
    keys: [key],
    label,
    isEnabled: () => activeEditor?.secondaryAction.key === key,
    handler: () => activeEditor?.secondaryAction.handler(),
  };
}

registerKeyBindings("Drawing an answer", [
  { keys: ["Enter", "Ctrl+Enter"], label: "Save", isEnabled: isEditing, handler: () => activeEditor?.submitDraft() },
  createSecondaryBinding("Escape", "Cancel"),
  createSecondaryBinding("u", "Cannot tell, in the audit"),
  {
    keys: ["Delete", "Backspace"],
    label: "Remove the selected shape",
    isEnabled: isEditing,
    handler: () => activeEditor?.drawingTool.deleteShape(),
  },
  { keys: ["Click"], label: "Take a road user, or select a shape" },
  { keys: ["Drag"], label: "Draw, or move a corner or the selection" },
  { keys: ["Shift+Drag"], label: "Move the picture" },
]);
