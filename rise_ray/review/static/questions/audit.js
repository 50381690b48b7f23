// The audit: random questions that are answered blind. No response that this module fetches contains a label.

/** @import { QuestionLayout } from "./layout.js" */
/** @import { ReviewQueues } from "./queues.js" */
/** @import { Answer, AuditState } from "./types.js" */

import { getJson } from "../api-client.js";
import { getAuthor } from "../author.js";
import { createElement } from "../dom.js";
import { EditLog } from "../edit-queue.js";
import { createEmptyAnswer, QuestionEditor } from "./editor.js";
import { formatClipName, formatCount } from "./formatting.js";

export class AuditSession {
  /** @type {QuestionEditor | null} */
  #editor = null;

  /**
   * @param {QuestionLayout} layout
   * @param {ReviewQueues} queues
   * @param {() => boolean} isActive Whether the audit is the selected pass.
   */
  constructor(layout, queues, isActive) {
    this.layout = layout;
    this.queues = queues;
    this.isActive = isActive;
  }

  async startAudit() {
    this.#showNextQuestion(await getJson("questions/audit", { author: getAuthor() }));
  }

  closeEditor() {
    this.#editor?.close();
  }

  /** @param {AuditState} state */
  #showNextQuestion({ left: remainingCount, coming: upcoming }) {
    const { layout, queues } = this;
    queues.setAuditRemainingCount(remainingCount);
    if (!this.isActive()) return;
    this.closeEditor();
    if (upcoming.length === 0) {
      return layout.showMessage(
        "Your part of the audit is done",
        "It leaves out the questions whose labels you have seen. A second person's answers measure how well reviewers agree.",
        "The next `rise run` puts the results on the dataset card.",
      );
    }
    const [{ sample, id, question }] = upcoming;
    /** @type {EditLog<{id: string, answer: Answer}, AuditState>} */
    const editLog = new EditLog("questions/audit", { name: sample.name }, (state) => this.#showNextQuestion(state));
    let hasAbstained = false;
    const saveAbstention = () => {
      if (hasAbstained) return;
      hasAbstained = true;
      editLog.saveEdit({ id, answer: null });
    };
    const isDynamic = question.scope === "dynamic";
    layout.showClip(
      sample,
      isDynamic ? [] : question.refs,
      isDynamic,
      upcoming.slice(1).map((item) => item.sample),
    );
    const draft = { ...question, answer: createEmptyAnswer(question.format) };
    this.#editor = new QuestionEditor(layout.player, draft, queues.getQuestionType(question.type), {
      title: "Audit",
      isBlind: true,
      onSubmit: ({ answer }) => editLog.saveEdit({ id, answer }),
      secondaryAction: { label: "Cannot tell", key: "u", handler: saveAbstention },
    });
    const helpText = `${formatCount(remainingCount)} to go. The dataset's answer is hidden: give your own.`;
    layout.setPanel(
      this.#editor.element,
      createElement(
        "section",
        { class: "card" },
        createElement("p", { class: "muted" }, helpText),
        createElement("p", { class: "muted" }, formatClipName(sample)),
      ),
    );
  }
}
