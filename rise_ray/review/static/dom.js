// DOM construction. String children become text nodes, so user input is never parsed as markup.

/** @import { Child, ElementProperties, QueryParameters, StatusClass } from "./types.js" */

import { isDefined, requireValue } from "./assertions.js";

const TOAST_DURATION_MS = 5000;
export const MAX_INPUT_LENGTH = 200;

/**
 * Example: createElement("button", {class: "primary", onclick: save, "aria-pressed": true}, "Save").
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {ElementProperties<HTMLElementTagNameMap[Tag]>} [properties] Null and undefined values are skipped.
 * @param {...Child} children
 */
export function createElement(tag, properties, ...children) {
  const element = document.createElement(tag);
  setChildren(element, children);
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (!isDefined(value)) continue;
    if (name === "style") Object.assign(element.style, value);
    else if (name === "class" || name === "role" || name.includes("-")) element.setAttribute(name, String(value));
    else Object.assign(element, { [name]: value });
  }
  return element;
}

/**
 * Replaces the children of `element`.
 * @param {Element} element
 * @param {...Child} children
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...flattenChildren(children));
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function flattenChildren(child) {
  if (Array.isArray(child)) return child.flatMap(flattenChildren);
  if (child === false || !isDefined(child)) return [];
  return [child instanceof Node ? child : String(child)];
}

/** @param {string} id The id of an element of index.html. */
export function getElementById(id) {
  return requireValue(document.getElementById(id), `an element with id "${id}"`);
}

/**
 * @param {Element} button
 * @param {boolean} isPressed
 */
export function setPressed(button, isPressed) {
  button.setAttribute("aria-pressed", String(isPressed));
}

/** @param {Element} container */
export function scrollToSelectedItem(container) {
  container.querySelector(":is(li, tr)[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

/**
 * Creates a dropdown that gives up focus after a change, so that keyboard shortcuts work again.
 * @param {string} label
 * @param {(string | string[])[]} choices Each is a value, or [value, label].
 * @param {string} value
 * @param {(value: string) => unknown} onChange
 */
export function createSelect(label, choices, value, onChange) {
  const options = choices.map((choice) => {
    const [optionValue, text = optionValue] = [choice].flat();
    return createElement("option", { value: optionValue }, text);
  });
  const select = createElement("select", { "aria-label": label, title: label, value }, options);
  select.onchange = () => {
    select.blur();
    onChange(select.value);
  };
  return select;
}

/**
 * Creates the placeholder of a page or panel that has no content.
 * @param {string} title
 * @param {...string} paragraphs
 */
export function createEmptyState(title, ...paragraphs) {
  return createElement(
    "div",
    { class: "empty" },
    createElement("h2", {}, title),
    paragraphs.map((text) => createElement("p", {}, text)),
  );
}

/**
 * Shows `message` unless an identical toast is visible.
 * @param {string} message
 * @param {StatusClass} statusClass
 */
export function showToast(message, statusClass = "warning") {
  const container = getElementById("toasts");
  if ([...container.children].some((child) => child.textContent === message)) return;
  const toast = container.appendChild(createElement("p", { class: statusClass }, message));
  setTimeout(() => toast.remove(), TOAST_DURATION_MS);
}

/**
 * Opens a modal dialog, which Escape closes.
 * @param {...Child} children
 */
export function showDialog(...children) {
  const dialog = document.body.appendChild(createElement("dialog", {}, children));
  dialog.onclose = () => dialog.remove();
  dialog.showModal();
  return dialog;
}

/**
 * @param {HTMLDialogElement} dialog
 * @returns {Promise<string>} The dialog's `returnValue`.
 */
export function waitForClose(dialog) {
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue)));
}

/**
 * Resolves to one trimmed line of text, or to null if the dialog is cancelled.
 * @param {string} title
 * @param {{value?: string, helpText?: string, maxLength?: number}} options
 */
export async function promptForText(title, { value = "", helpText = "", maxLength = MAX_INPUT_LENGTH } = {}) {
  const input = createElement("input", { value, maxLength, required: true, pattern: ".*\\S.*", "aria-label": title });
  const button = createElement("button", { class: "primary", value: "ok" }, "OK");
  const help = helpText && createElement("p", { class: "muted" }, helpText);
  const dialog = showDialog(
    createElement("form", { method: "dialog" }, createElement("h2", {}, title), help, input, button),
  );
  input.select();
  return (await waitForClose(dialog)) ? input.value.trim() : null;
}

/** @param {QueryParameters} parameters Null and undefined values are omitted. */
export function encodeQuery(parameters) {
  const entries = Object.entries(parameters).filter(([, value]) => isDefined(value));
  return new URLSearchParams(entries.map(([name, value]) => [name, String(value)])).toString();
}

/** Navigation state in the URL fragment, which persists across reloads and page changes. */
export const urlState = {
  /** @param {string} name */
  get(name) {
    return new URLSearchParams(location.hash.slice(1)).get(name);
  },
  /** @param {QueryParameters} changes A null value deletes its parameter. */
  set(changes) {
    const current = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    history.replaceState(null, "", `#${encodeQuery({ ...current, ...changes })}`);
  },
};
