// A page's server state, updated after its own edits and polled for other reviewers' edits.

/** @import { QueryParameters } from "../types.js" */

import { getJson } from "../api-client.js";
import { requireValue } from "../assertions.js";
import { EditLog, generateId, hasPendingEdits, startPolling } from "../edit-queue.js";

const ENTRY_ID_LENGTH = 16;

/** @template {{heads: string[]}} State */
export class PolledState {
  /** While true, polling does not replace the state. */
  isDragging = false;
  /** @type {State | null} */
  #state = null;
  #serializedState = "";
  /** Incremented by each refresh and edit, so that a stale response can be discarded. */
  #generation = 0;
  /** @type {EditLog<{entries: Record<string, unknown>}, State>} */
  #editLog;

  /**
   * @param {string} path
   * @param {() => QueryParameters} getParameters Identify the intersection.
   * @param {() => unknown} onChange Called for each new state.
   */
  constructor(path, getParameters, onChange) {
    this.path = path;
    this.getParameters = getParameters;
    this.onChange = onChange;
    this.#editLog = new EditLog(path, getParameters(), (state) => {
      this.#generation++;
      if (!hasPendingEdits()) this.#setState(state);
    });
  }

  get state() {
    return requireValue(this.#state, `the state of api/${this.path}`);
  }

  async loadAndPoll() {
    await this.refreshState();
    // Polling pauses during text input: the typed value would otherwise overwrite an edit that its author never saw.
    startPolling(async () => {
      if (!this.isDragging && !document.querySelector("input:focus, dialog[open]")) await this.refreshState();
    });
  }

  async refreshState() {
    this.#generation++;
    const generation = this.#generation;
    this.#editLog.parameters = this.getParameters();
    /** @type {State} */
    const state = await getJson(this.path, this.#editLog.parameters);
    if (generation !== this.#generation || this.isDragging || hasPendingEdits()) return;
    if (JSON.stringify(state) !== this.#serializedState) this.#setState(state);
  }

  /** @param {Record<string, unknown>} entries New values by key. Null deletes an entry. */
  async saveEntries(entries) {
    this.#serializedState = "";
    this.#generation++;
    try {
      await this.#editLog.saveEdit({ entries });
    } catch (error) {
      await this.refreshState();
      throw error;
    }
  }

  /** @param {State} state */
  #setState(state) {
    this.#state = state;
    this.#serializedState = JSON.stringify(state);
    this.#editLog.setHeads(state.heads);
    this.onChange();
  }
}

export function generateEntryId() {
  return generateId().slice(0, ENTRY_ID_LENGTH);
}
