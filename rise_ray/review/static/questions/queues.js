// The run's samples, with the number of questions in each review queue.

/** @import { QuestionsOverview, QuestionType, QueueName, QueuePosition, ReviewCase, SampleSummary } from "./types.js" */

import { getJson } from "../api-client.js";
import { getAuthor } from "../author.js";

/**
 * Each pass goes through its queues in order.
 * @type {Record<string, {title: string, queues: QueueName[]}>}
 */
export const REVIEW_PASSES = {
  first: { title: "First pass", queues: ["flagged", "first"] },
  second: { title: "Second check", queues: ["second"] },
  doubtful: { title: "Adjudicate", queues: ["doubtful"] },
  lapsed: { title: "Not applied", queues: ["lapsed"] },
  audit: { title: "Audit", queues: [] },
  all: { title: "Browse", queues: [null] },
};

/** @param {number[]} values */
function sumValues(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * @param {SampleSummary} sample
 * @param {QueueName} queue
 */
function countQueued(sample, queue) {
  return queue ? (sample.waiting[queue] ?? 0) : sumValues(Object.values(sample.waiting));
}

export class ReviewQueues {
  /** @type {SampleSummary[]} */
  samples = [];
  /** @type {QuestionType[]} */
  questionTypes = [];
  /** @type {string | null} */
  typeFilter = null;
  auditRemainingCount = 0;
  /**
   * Null before the server has looked for edits.
   * @type {number | null}
   */
  uncountedSampleCount = null;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.onChange = onChange;
  }

  /**
   * Resolves to false if the run has no questions.
   * @param {{recount: boolean}} options With `recount`, the server first looks for new edits.
   */
  async loadOverview({ recount }) {
    const { typeFilter } = this;
    /** @type {QuestionsOverview | null} */
    const overview = await getJson("questions/overview", { author: getAuthor(), kind: typeFilter, count: recount });
    if (overview && typeFilter === this.typeFilter) {
      this.samples = overview.samples;
      this.questionTypes = overview.types;
      this.auditRemainingCount = overview.audit.left;
      this.uncountedSampleCount = overview.uncounted;
      this.onChange();
    }
    return overview !== null;
  }

  /** @param {string} typeName */
  getQuestionType(typeName) {
    return this.questionTypes.find(({ name }) => name === typeName);
  }

  /** @param {...QueueName} queues */
  countQuestions(...queues) {
    return sumValues(queues.flatMap((queue) => this.samples.map((sample) => countQueued(sample, queue))));
  }

  /**
   * Whether `reviewCase` matches the type filter and is in `queue`.
   * @param {QueueName} queue
   * @param {ReviewCase} reviewCase
   */
  containsCase(queue, reviewCase) {
    return (!this.typeFilter || reviewCase.subject.type === this.typeFilter) && (!queue || reviewCase.queue === queue);
  }

  /**
   * Replaces a sample's counts from the overview with those of its freshly fetched `cases`.
   * @param {string} sampleName
   * @param {ReviewCase[]} cases
   */
  updateSampleCounts(sampleName, cases) {
    /** @type {Record<string, number>} */
    const counts = {};
    for (const reviewCase of cases) {
      if (this.containsCase(null, reviewCase)) counts[reviewCase.queue] = (counts[reviewCase.queue] ?? 0) + 1;
    }
    const sample = this.samples.find(({ name }) => name === sampleName);
    if (sample) {
      sample.waiting = counts;
      sample.stale = false;
    }
    this.onChange();
  }

  /** @param {number} count */
  setAuditRemainingCount(count) {
    this.auditRemainingCount = count;
    this.onChange();
  }

  /**
   * Yields each position of a pass that has queued questions, in one full cycle that begins after `start`.
   * @param {string} passName
   * @param {QueuePosition | null} start
   * @param {number} direction 1 or -1.
   * @returns {Generator<QueuePosition, void>}
   */
  *iteratePositions(passName, start, direction = 1) {
    const positions = REVIEW_PASSES[passName].queues.flatMap((queue) =>
      this.samples.map(({ name }, index) => ({ name, index, queue })),
    );
    const startIndex = start
      ? positions.findIndex(({ name, queue }) => name === start.sample.name && queue === start.queue)
      : -1;
    for (let step = 1; step <= positions.length; step++) {
      const { name, index, queue } =
        positions[(startIndex + direction * step + 2 * positions.length) % positions.length];
      // `samples` may be replaced while the generator is suspended.
      const sample = this.samples.at(index);
      if (sample?.name === name && !sample.stale && countQueued(sample, queue) > 0) yield { sample, queue };
    }
  }
}
