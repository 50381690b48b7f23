// Saving edits, with undo and redo. Requests are sent one at a time, and "Saved" shows only when all are stored.

/** @import { EditAction, EditEvent, QueryParameters, StatusClass } from "./types.js" */

import { ApiError, postJson } from "./api-client.js";
import { isDefined } from "./assertions.js";
import { getAuthor } from "./author.js";
import { getElementById, showToast } from "./dom.js";
import { registerKeyBindings } from "./keyboard.js";

/**
 * @typedef {object} UndoEntry
 * @property {(action: EditAction) => Promise<unknown>} revert Reverts the entry's latest request.
 */

const RETRY_DELAY_MS = 1500;
const POLL_INTERVAL_MS = 4000;
const statusElement = getElementById("saved");
/** @type {UndoEntry[]} */
const undoStack = [];
/** @type {UndoEntry[]} */
const redoStack = [];
const requestQueue = createSerialQueue();
let pendingCount = 0;
/** Edits that the server rejected since the queue was last empty. */
let rejectedCount = 0;

/**
 * The client of one edit log on the server.
 * @template Body, Result
 */
export class EditLog {
  /** @type {string[]} */
  #heads = [];
  /** @type {string | null} */
  #lastSavedId = null;

  /**
   * @param {string} path The route that accepts edits by POST.
   * @param {QueryParameters} parameters Identify the log.
   * @param {(response: Result, event: EditEvent<Body>) => unknown} [onSaved] Called with each edit's response.
   */
  constructor(path, parameters, onSaved) {
    this.path = path;
    this.parameters = parameters;
    this.onSaved = onSaved;
  }

  /**
   * Sets the causal parents of later edits. Call it only when the page displays the state that `heads` belong to.
   * @param {string[]} heads
   */
  setHeads(heads) {
    this.#heads = heads;
  }

  /**
   * Resolves to the response once the edit is stored. Rejects if the server rejects it.
   * @param {Body} body
   */
  saveEdit(body) {
    return this.#sendUndoable({ body }, body);
  }

  /**
   * Reverts any stored edit, such as one side of a conflict. The revert can be undone too.
   * @param {string} editId
   */
  revertEdit(editId) {
    return this.#sendUndoable({ undoes: editId }, null);
  }

  /**
   * @param {{body: Body} | {undoes: string}} initialPayload
   * @param {Body | null} body
   */
  #sendUndoable(initialPayload, body) {
    let latestId = "";
    /** @type {UndoEntry} */
    const entry = { revert: (action) => sendPayload({ undoes: latestId }, action) };
    /** @type {(payload: typeof initialPayload, action: EditAction) => Promise<Result>} */
    const sendPayload = async (payload, action) => {
      latestId = generateId();
      const response = await this.#enqueueEdit(latestId, payload).catch((error) => {
        removeUndoEntry(entry);
        throw error;
      });
      await this.onSaved?.(response, { body, action });
      return response;
    };
    undoStack.push(entry);
    redoStack.length = 0;
    return sendPayload(initialPayload, "save");
  }

  /**
   * @param {string} id
   * @param {object} payload
   * @returns {Promise<Result>}
   */
  #enqueueEdit(id, payload) {
    const request = { id, author: getAuthor(), after: this.#heads, ...payload };
    return enqueueRequest(async () => {
      request.after = [...new Set([...request.after, this.#lastSavedId].filter(isDefined))];
      /** @type {Result} */
      const response = await postJson(this.path, this.parameters, request);
      this.#lastSavedId = id;
      return response;
    });
  }
}

/** Returns 32 random hexadecimal digits. */
export function generateId() {
  return crypto.randomUUID().replaceAll("-", "");
}

/** Returns a queue that starts each task once the previous one has settled. */
export function createSerialQueue() {
  /** @type {Promise<unknown>} */
  let tail = Promise.resolve();
  return {
    /**
     * @template Result
     * @param {() => Promise<Result>} task
     */
    enqueue(task) {
      const result = tail.then(task);
      tail = result.catch(() => null); // The caller receives the error through `result`.
      return result;
    },
  };
}

/** Whether edits are queued or in flight, so that a state fetched now may be missing them. */
export function hasPendingEdits() {
  return pendingCount > 0;
}

/**
 * Polls for other reviewers' edits, while the page is visible and has no pending edits.
 * @param {() => unknown} refresh
 * @param {number} intervalMs
 */
export function startPolling(refresh, intervalMs = POLL_INTERVAL_MS) {
  setTimeout(async () => {
    try {
      if (!document.hidden && !hasPendingEdits()) await refresh();
    } finally {
      startPolling(refresh, intervalMs);
    }
  }, intervalMs);
}

/**
 * @template Result
 * @param {() => Promise<Result>} sendRequest
 */
function enqueueRequest(sendRequest) {
  pendingCount++;
  if (pendingCount === 1) {
    rejectedCount = 0;
    updateSaveStatus();
  }
  return requestQueue.enqueue(async () => {
    try {
      return await sendWithRetries(sendRequest);
    } catch (error) {
      rejectedCount++;
      throw error;
    } finally {
      pendingCount--;
      updateSaveStatus();
    }
  });
}

/**
 * @template Result
 * @param {() => Promise<Result>} sendRequest
 */
async function sendWithRetries(sendRequest) {
  while (true) {
    try {
      return await sendRequest();
    } catch (error) {
      if (!(error instanceof ApiError && error.isRetryable)) throw error;
      setSaveStatus(`${pendingCount} not saved, trying again. ${error.message}`, "error");
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
}

/** A rejection stays visible even if edits queued after it succeed. */
function updateSaveStatus() {
  if (rejectedCount) setSaveStatus(`Not saved: ${rejectedCount} refused`, "error");
  else if (pendingCount) setSaveStatus("Saving…", "muted");
  else setSaveStatus("Saved", "success");
}

/**
 * @param {string} text
 * @param {StatusClass} statusClass
 */
function setSaveStatus(text, statusClass) {
  statusElement.textContent = text;
  statusElement.title = text;
  statusElement.className = statusClass;
}

/** @param {UndoEntry} entry */
function removeUndoEntry(entry) {
  for (const stack of [undoStack, redoStack]) {
    if (stack.includes(entry)) stack.splice(stack.indexOf(entry), 1);
  }
}

/**
 * @param {UndoEntry[]} sourceStack
 * @param {UndoEntry[]} targetStack
 * @param {EditAction} action
 */
function revertTopEntry(sourceStack, targetStack, action) {
  const entry = sourceStack.pop();
  if (!entry) return showToast(`Nothing to ${action}.`);
  targetStack.push(entry);
  return entry.revert(action);
}

registerKeyBindings("Edits", [
  { keys: ["Ctrl+z"], label: "Undo", handler: () => revertTopEntry(undoStack, redoStack, "undo") },
  { keys: ["Ctrl+Shift+z", "Ctrl+y"], label: "Redo", handler: () => revertTopEntry(redoStack, undoStack, "redo") },
]);
addEventListener("beforeunload", (event) => {
  if (hasPendingEdits()) event.preventDefault();
});
