// A review pass, one question at a time. Each decision is saved while the next question is already displayed.

/** @import { EditEvent } from "../types.js" */
/** @import { QuestionLayout } from "./layout.js" */
/** @import { ReviewQueues } from "./queues.js" */
/** @import { CardActions, DecisionBody, OpenSample, QuestionChange, QuestionDraft, QuestionType, QueueName, QueuePosition, ReviewCase, ReviewDecision, SampleState, SampleSummary } from "./types.js" */

import { getJson } from "../api-client.js";
import { requireValue } from "../assertions.js";
import { getAuthor } from "../author.js";
import { createElement, promptForText, scrollToSelectedItem, showToast, urlState } from "../dom.js";
import { EditLog, hasPendingEdits } from "../edit-queue.js";
import { createButton } from "../keyboard.js";
import { renderCaseList, renderQuestionCard } from "./card.js";
import { createEmptyAnswer, MAX_TEXT_LENGTH, QuestionEditor } from "./editor.js";
import { formatClipName, getResolvedAnswer, listOptions } from "./formatting.js";
import { REVIEW_PASSES } from "./queues.js";
import { showSearchDialog } from "./search.js";
import { computeBoxArea, drawShapes, findTrajectory, getOverlayShapes } from "./shapes.js";

/** After fetching this many samples that other reviewers have finished, waiting for the server's recount is faster. */
const MAX_FINISHED_SAMPLE_FETCHES = 3;
/** @type {Record<string, [title: string, text: string]>} */
const PASS_COMPLETE_MESSAGES = {
  first: ["The first pass is done", "The next `rise run` puts your edits into the shards."],
  second: ["Nothing waits for your second check", "It takes the questions that one other person has checked."],
  doubtful: [
    "Nothing waits for adjudication",
    "Questions come here when someone doubts them, or when two people disagree.",
  ],
  lapsed: [
    "Every edit applies",
    "An edit comes here when a later run drops its question or changes an answer that was accepted.",
  ],
  all: ["There are no questions", "Choose another type, or see the notes that `rise qa` prints."],
};

export class QuestionSession {
  /** @type {string | null} */
  #passName = null;
  /** @type {OpenSample | null} */
  #openSample = null;
  /** @type {string | null} */
  #caseId = null;
  /**
   * The version that is displayed instead of the one in effect.
   * @type {number | null}
   */
  #versionIndex = null;
  /** @type {QuestionEditor | null} */
  #editor = null;
  /** Incremented by each navigation, so that a stale response can be discarded. */
  #generation = 0;
  #isLoading = false;
  /**
   * By sample name.
   * @type {Map<string, EditLog<DecisionBody, SampleState>>}
   */
  #editLogs = new Map();
  /**
   * The case id of each decision that is being saved.
   * @type {Map<DecisionBody, string>}
   */
  #pendingDecisions = new Map();

  /**
   * @param {QuestionLayout} layout
   * @param {ReviewQueues} queues
   */
  constructor(layout, queues) {
    this.layout = layout;
    this.queues = queues;
  }

  /** Whether there is a case for keys and buttons to act on. There is none while loading or editing. */
  get acceptsInput() {
    return !this.#isLoading && !this.#editor && this.#findCase() !== undefined;
  }

  get isIdle() {
    return this.#passName !== null && !this.#openSample && !this.#isLoading;
  }

  /**
   * Starts at `sampleName` and `questionId` if the run has them, and otherwise at the first queued question.
   * @param {string} passName
   * @param {string | null} [sampleName]
   * @param {string | null} [questionId]
   */
  startPass(passName, sampleName, questionId) {
    this.stopPass();
    this.#passName = passName;
    const sample = this.queues.samples.find(({ name }) => name === sampleName);
    return sample ? this.#showSample(sample, questionId) : this.#showNextSample(null);
  }

  stopPass() {
    this.#closeEditor();
    this.#generation++;
    this.#passName = null;
    this.#openSample = null;
    this.#isLoading = false;
  }

  showNextQueuedCase() {
    const openSample = this.#currentSample;
    const { cases, queue } = openSample;
    const laterCases = cases.slice(cases.findIndex(({ id }) => id === this.#caseId) + 1);
    const nextCase = laterCases.find((reviewCase) => this.#isQueued(queue, reviewCase));
    if (nextCase) this.#showCase(openSample, nextCase.id);
    else this.#showNextSample(openSample);
  }

  /** @param {number} direction 1 or -1. */
  showAdjacentCase(direction) {
    const cases = this.#listedCases;
    const adjacentCase = cases[cases.indexOf(this.#currentCase) + direction];
    if (adjacentCase) this.#showCase(this.#currentSample, adjacentCase.id);
  }

  /** @param {number} direction 1 or -1. */
  showAdjacentSample(direction) {
    return this.#showNextSample(this.#openSample, direction);
  }

  /** Loads other reviewers' edits to the open sample. */
  async refreshSample() {
    const openSample = this.#openSample;
    if (!openSample) return;
    const { sample } = openSample;
    const state = await fetchSampleState(sample);
    if (openSample !== this.#openSample) return;
    if (!hasPendingEdits() && String(state.heads) !== String(openSample.heads)) this.#applySampleState(sample, state);
    else this.queues.updateSampleCounts(sample.name, openSample.cases);
  }

  acceptQuestion() {
    this.#saveAndAdvance(this.#currentCase, { question: this.#displayedVersion });
  }

  deleteQuestion() {
    this.#saveAndAdvance(this.#currentCase, { question: null });
  }

  async requestAdjudication() {
    const reviewCase = this.#currentCase;
    const question = this.#displayedVersion;
    const { editLog } = this.#currentSample;
    const note = await promptForText("What is doubtful?", {
      value: "unclear",
      helpText: "It is withheld from the shards until someone adjudicates it.",
      maxLength: MAX_TEXT_LENGTH,
    });
    if (note !== null && editLog === this.#openSample?.editLog)
      this.#saveAndAdvance(reviewCase, { question, doubt: true, adjudicates: false, note });
  }

  /** @param {number} index The option's position among the buttons. */
  chooseOptionAt(index) {
    const question = this.#displayedQuestion;
    const option = question.format === "choice" && listOptions(question, this.#questionType).at(index);
    if (option) this.#chooseOption(option);
  }

  /**
   * Displays another answer's version, or returns to the one in effect if it is displayed already.
   * @param {number} index The next version by default.
   */
  toggleVersion(index = (this.#versionIndex ?? -1) + 1) {
    this.#versionIndex = index === this.#versionIndex || index >= this.#currentCase.versions.length ? null : index;
    this.#renderCase();
  }

  reviseQuestion() {
    const reviewCase = this.#currentCase;
    const question = this.#displayedQuestion;
    if (!this.#questionType) return showToast(`This run no longer has the type ${question.type}.`);
    this.#openEditor(
      "Revise",
      { ...question, answer: getResolvedAnswer(question) },
      this.#questionType,
      async (change) => {
        await this.#saveDecision(reviewCase, { question, change });
        this.#closeEditor();
        if (this.#openSample) this.showNextQueuedCase();
      },
    );
  }

  addQuestion() {
    const { split } = this.#currentSample.sample;
    const items = this.queues.questionTypes
      .filter(({ format }) => format !== "text" || split === "train")
      .map((questionType) => ({ ...questionType, description: questionType.wordings[0] }));
    showSearchDialog("Add a question", items, (questionType) => this.#editNewQuestion(questionType));
  }

  get #activePassName() {
    return requireValue(this.#passName, "an active review pass");
  }

  get #currentSample() {
    return requireValue(this.#openSample, "an open sample");
  }

  get #currentCase() {
    return requireValue(this.#findCase(), `a question with id ${this.#caseId}`);
  }

  /** Null if the displayed version is a deletion. */
  get #displayedVersion() {
    const { question, versions } = this.#currentCase;
    return this.#versionIndex === null ? question : versions[this.#versionIndex].question;
  }

  /** The displayed version, or the deleted question if that version is a deletion. */
  get #displayedQuestion() {
    return this.#displayedVersion ?? this.#currentCase.subject;
  }

  get #questionType() {
    return this.queues.getQuestionType(this.#currentCase.subject.type);
  }

  get #listedCases() {
    return this.#currentSample.cases.filter(
      (reviewCase) => reviewCase.id === this.#caseId || this.queues.containsCase(null, reviewCase),
    );
  }

  #findCase() {
    return this.#openSample?.cases.find(({ id }) => id === this.#caseId);
  }

  /**
   * @param {QueueName} queue
   * @param {ReviewCase} reviewCase
   */
  #isQueued(queue, reviewCase) {
    return this.queues.containsCase(queue, reviewCase) && !reviewCase.isSaving;
  }

  /** @param {string} answer The option's text. */
  #chooseOption(answer) {
    const question = this.#displayedQuestion;
    const change = answer === getResolvedAnswer(question) ? null : { text: question.text, refs: question.refs, answer };
    this.#saveAndAdvance(this.#currentCase, { question, change });
  }

  /** @param {QuestionType} questionType */
  #editNewQuestion(questionType) {
    const { name: type, format, wordings } = questionType;
    // The wording is random, because one that depended on the answer would leak it.
    const text = wordings[Math.floor(Math.random() * wordings.length)];
    this.layout.player.viewer.resetZoom();
    this.#openEditor(
      "Add a question",
      { type, format, text, refs: [], answer: createEmptyAnswer(format) },
      questionType,
      async (change) => {
        const previousIds = new Set(this.#currentSample.cases.map(({ id }) => id));
        const { cases } = await this.#currentSample.editLog.saveEdit({ type, change });
        this.#closeEditor();
        const addedCase = cases.find(({ id, subject }) => subject.type === type && !previousIds.has(id));
        if (this.#openSample) this.#showCase(this.#openSample, addedCase?.id ?? this.#caseId);
      },
    );
  }

  /**
   * Resolves to null if the reviewer has navigated elsewhere in the meantime.
   * @param {SampleSummary} sample
   */
  async #loadSample(sample) {
    this.#generation++;
    const generation = this.#generation;
    this.#closeEditor();
    this.#isLoading = true;
    const state = await fetchSampleState(sample).finally(() => {
      if (generation === this.#generation) this.#isLoading = false;
    });
    const editLog =
      this.#editLogs.get(sample.name) ??
      new EditLog("questions/sample", { name: sample.name }, (response, event) =>
        this.#handleSavedEdit(sample, response, event),
      );
    this.#editLogs.set(sample.name, editLog);
    this.#updateCaseStatus(sample, state);
    return generation === this.#generation ? { ...state, sample, editLog } : null;
  }

  /**
   * Shows `sample`, whether or not it has queued questions.
   * @param {SampleSummary} sample
   * @param {string | null} [questionId]
   */
  async #showSample(sample, questionId) {
    const loaded = await this.#loadSample(sample);
    if (!loaded) return;
    const passQueues = REVIEW_PASSES[this.#activePassName].queues;
    const firstQueuedCase = [...passQueues, null]
      .map((queue) => loaded.cases.find((candidate) => this.queues.containsCase(queue, candidate)))
      .find(Boolean);
    const reviewCase = loaded.cases.find(({ id }) => id === questionId) ?? firstQueuedCase ?? loaded.cases.at(0);
    if (!reviewCase) return this.#showNextSample(null);
    const caseQueue = [...passQueues, null].includes(reviewCase.queue)
      ? reviewCase.queue
      : passQueues[passQueues.length - 1];
    this.#showCase({ ...loaded, queue: caseQueue }, reviewCase.id);
  }

  /**
   * Shows the next sample after `start` that has a queued question, or a message if there is none.
   * @param {QueuePosition | null} start
   * @param {number} direction 1 or -1.
   * @returns {Promise<void>}
   */
  async #showNextSample(start, direction = 1) {
    const passName = this.#activePassName;
    let finishedCount = 0;
    for (const { sample, queue } of this.queues.iteratePositions(passName, start, direction)) {
      const loaded = await this.#loadSample(sample);
      if (!loaded) return;
      const firstCase = loaded.cases.find((reviewCase) => this.#isQueued(queue, reviewCase));
      if (firstCase) return this.#showCase({ ...loaded, queue }, firstCase.id);
      finishedCount++;
      if (finishedCount === MAX_FINISHED_SAMPLE_FETCHES && this.queues.uncountedSampleCount === null) break;
    }
    this.#openSample = null;
    urlState.set({ clip: null, question: null });
    if (this.queues.uncountedSampleCount === 0) this.layout.showMessage(...PASS_COMPLETE_MESSAGES[passName]);
    else this.layout.showMessage("Counting the edits…");
  }

  /**
   * @param {OpenSample} openSample
   * @param {string | null} caseId
   */
  #showCase(openSample, caseId) {
    this.#openSample = openSample;
    this.#caseId = caseId;
    this.#versionIndex = null;
    const { sample, paths: trajectories } = openSample;
    const question = this.#displayedQuestion;
    const isDynamic = question.scope === "dynamic";
    const focusBoxes = getOverlayShapes(question).flatMap((shape) => {
      const trajectory = (isDynamic && findTrajectory(shape, trajectories)) || [];
      return [shape.box, ...trajectory.filter((box) => computeBoxArea(box) > 0)];
    });
    const [nextPosition] = this.queues.iteratePositions(this.#activePassName, openSample);
    this.layout.showClip(sample, focusBoxes, isDynamic, nextPosition ? [nextPosition.sample] : []);
    urlState.set({ clip: sample.name, question: caseId });
    this.#renderCase();
  }

  #renderCase() {
    const { player } = this.layout;
    const { sample, editLog, heads, paths: trajectories } = this.#currentSample;
    const reviewCase = this.#currentCase;
    editLog.setHeads(heads);
    const shapes = getOverlayShapes(this.#displayedVersion ?? { ...reviewCase.subject, answer: null });
    player.viewer.drawOverlay = (context, pixelSize) =>
      drawShapes(context, pixelSize, player, shapes, { trajectories });
    player.viewer.requestRedraw();
    /** @type {CardActions} */
    const actions = {
      onAccept: () => this.acceptsInput && this.acceptQuestion(),
      onRevise: () => this.acceptsInput && this.reviseQuestion(),
      onDelete: () => this.acceptsInput && this.deleteQuestion(),
      onDoubt: () => this.acceptsInput && this.requestAdjudication(),
      onChooseOption: (option) => this.acceptsInput && this.#chooseOption(option),
      onSelectVersion: (index) => this.acceptsInput && this.toggleVersion(index),
    };
    const heading = createElement(
      "div",
      { class: "row heading" },
      createElement("span", { class: "grow", title: formatClipName(sample) }, formatClipName(sample)),
      sample.split && createElement("span", { class: "badge muted" }, sample.split),
      createButton("Add", "n", () => this.acceptsInput && this.addQuestion()),
    );
    const caseList = renderCaseList(
      this.#listedCases,
      reviewCase,
      ({ id }) => this.acceptsInput && this.#showCase(this.#currentSample, id),
    );
    this.layout.setPanel(
      renderQuestionCard(reviewCase, this.#versionIndex, this.#questionType, actions),
      heading,
      caseList,
    );
    scrollToSelectedItem(caseList);
  }

  /**
   * While the editor is open, other reviewers' edits are not displayed, so a colliding save becomes a conflict.
   * @param {string} title
   * @param {QuestionDraft} draft
   * @param {QuestionType} questionType
   * @param {(change: QuestionChange) => Promise<void>} onSubmit
   */
  #openEditor(title, draft, questionType, onSubmit) {
    const { masks: maskBoxes, paths: trajectories } = this.#currentSample;
    const cancelEditing = () => {
      this.#closeEditor();
      if (this.#findCase()) this.#showCase(this.#currentSample, this.#caseId);
      else this.showNextQueuedCase();
    };
    const secondaryAction = { label: "Cancel", key: "Escape", handler: cancelEditing };
    this.#editor = new QuestionEditor(this.layout.player, draft, questionType, {
      title,
      maskBoxes,
      trajectories,
      onSubmit,
      secondaryAction,
    });
    this.layout.setPanel(this.#editor.element);
    this.#editor.focusAnswerField();
  }

  #closeEditor() {
    this.#editor?.close();
    this.#editor = null;
  }

  /**
   * @param {ReviewCase} reviewCase
   * @param {ReviewDecision} decision
   */
  #saveAndAdvance(reviewCase, decision) {
    this.#saveDecision(reviewCase, decision);
    this.showNextQueuedCase();
  }

  /**
   * @param {ReviewCase} reviewCase
   * @param {ReviewDecision} decision
   */
  async #saveDecision(reviewCase, decision) {
    const { sample, editLog } = this.#currentSample;
    const { subject, own, stage, id } = reviewCase;
    const body = { type: subject.type, subject, own, adjudicates: stage === "doubtful", ...decision };
    this.#pendingDecisions.set(body, id);
    reviewCase.isSaving = true;
    try {
      const { cases } = await editLog.saveEdit(body);
      const savedCase = cases.find((candidate) => candidate.id === id);
      if (savedCase?.stage === "doubtful" && !body.doubt) showToast(`Sent to adjudication: ${savedCase.problem}.`);
    } catch (error) {
      this.#pendingDecisions.delete(body);
      if (this.#openSample?.sample.name === sample.name) this.#applySampleState(sample, this.#openSample);
      throw error;
    }
  }

  /**
   * An undo or a redo navigates to the question that it affects.
   * @param {SampleSummary} sample
   * @param {SampleState} state
   * @param {EditEvent<DecisionBody>} event
   * @returns {Promise<void>}
   */
  async #handleSavedEdit(sample, state, { body: savedBody, action }) {
    const body = requireValue(savedBody, "the saved decision");
    this.#pendingDecisions.delete(body);
    if (action === "save" || !this.#passName) return this.#applySampleState(sample, state);
    const refs = String((body.subject ?? body.change)?.refs);
    const affectedCase =
      state.cases.find(({ subject }) => subject.id === body.subject?.id) ??
      state.cases.find(({ subject }) => subject.type === body.type && String(subject.refs) === refs);
    await this.#showSample(sample, affectedCase?.id);
  }

  /**
   * Marks the cases that have a pending decision, and updates the sample's queue counts.
   * @param {SampleSummary} sample
   * @param {SampleState} state
   */
  #updateCaseStatus(sample, { cases }) {
    const pendingIds = new Set(this.#pendingDecisions.values());
    for (const reviewCase of cases) reviewCase.isSaving = pendingIds.has(reviewCase.id);
    this.queues.updateSampleCounts(sample.name, cases);
  }

  /**
   * @param {SampleSummary} sample
   * @param {SampleState} state
   */
  #applySampleState(sample, state) {
    this.#updateCaseStatus(sample, state);
    if (this.#openSample?.sample.name !== sample.name) return;
    const { cases, heads, masks, paths } = state;
    Object.assign(this.#openSample, { cases, heads, masks, paths });
    if (this.#editor || this.#isLoading) return;
    if (!this.#findCase()) return this.showNextQueuedCase();
    if (this.#versionIndex !== null && this.#versionIndex >= this.#currentCase.versions.length)
      this.#versionIndex = null;
    this.#renderCase();
  }
}

/**
 * @param {SampleSummary} sample
 * @returns {Promise<SampleState>}
 */
function fetchSampleState({ name }) {
  return getJson("questions/sample", { name, author: getAuthor() });
}
