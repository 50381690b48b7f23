// Runtime checks that narrow types.

/**
 * Returns `value`, or throws if it is null or undefined.
 * @template Value
 * @param {Value | null | undefined} value
 * @param {string} description Names the value in the error message.
 * @returns {Value}
 */
export function requireValue(value, description) {
  if (value === null || value === undefined) throw new Error(`Expected ${description}, but got ${value}.`);
  return value;
}

/**
 * Type guard for `Array.filter`.
 * @template Value
 * @param {Value} value
 * @returns {value is NonNullable<Value>}
 */
export function isDefined(value) {
  return value !== null && value !== undefined;
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}
