// HTTP requests. URLs are relative, because the access token is the first segment of the page's path.

/** @import { QueryParameters } from "./types.js" */

import { encodeQuery } from "./dom.js";

const HTTP_FORBIDDEN = 403;
const HTTP_SERVICE_UNAVAILABLE = 503;

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {boolean} isRetryable Whether the same request may succeed later.
   */
  constructor(message, isRetryable) {
    super(message);
    this.isRetryable = isRetryable;
  }
}

/**
 * Fetches api/`path`, and throws an ApiError unless the status is 2xx.
 * @param {string} path
 * @param {QueryParameters} parameters
 * @param {RequestInit} options
 */
export async function sendRequest(path, parameters = {}, options = {}) {
  const response = await fetch(`api/${path}?${encodeQuery(parameters)}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new ApiError("The server does not answer: is rise running?", true);
  });
  const { ok, status } = response;
  if (ok) return response;
  if (status === HTTP_FORBIDDEN) throw new ApiError("The server was started again: open its new link.", true);
  const message = response.headers.get("content-type") === "application/json" && (await response.json()).error;
  throw new ApiError(
    message || `The server failed (${status}): see its terminal.`,
    status === HTTP_SERVICE_UNAVAILABLE,
  );
}

/**
 * @template Result
 * @param {string} path
 * @param {QueryParameters} [parameters]
 * @returns {Promise<Result>}
 */
export async function getJson(path, parameters) {
  return (await sendRequest(path, parameters)).json();
}

/**
 * @template Result
 * @param {string} path
 * @param {QueryParameters} parameters
 * @param {unknown} body
 * @returns {Promise<Result>}
 */
export async function postJson(path, parameters, body) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  return (await sendRequest(path, parameters, options)).json();
}
