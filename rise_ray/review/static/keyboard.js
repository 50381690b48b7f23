// Keyboard shortcuts, and the help dialog that lists them.

/** @import { Child, ElementProperties, KeyBinding } from "./types.js" */

import { createElement, showDialog } from "./dom.js";

export const DIGIT_KEYS = [..."123456789"];
/** @type {Record<string, string | undefined>} */
const KEY_LABELS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };
const TEXT_INPUT_SELECTOR = "textarea, select, input:not([type=checkbox], [type=radio], [type=range])";
/** @type {Map<string, KeyBinding[]>} */
const bindingsByHeading = new Map();

/**
 * Sets the bindings of one section of the help dialog.
 * @param {string} heading
 * @param {KeyBinding[]} bindings
 */
export function registerKeyBindings(heading, bindings) {
  bindingsByHeading.set(heading, bindings);
}

/** @param {string} key */
export function createKeyLabel(key) {
  const parts = key.split(/\+(?=.)/).map((part) => KEY_LABELS[part] ?? (part.length === 1 ? part.toUpperCase() : part));
  return createElement("kbd", {}, parts.join(" "));
}

/**
 * Creates a button that does not take focus on click, so that Space and Enter still reach the page's bindings.
 * @param {Child} label
 * @param {string | null} key The shortcut to display.
 * @param {(event: MouseEvent) => unknown} onClick
 * @param {ElementProperties<HTMLButtonElement>} properties
 */
export function createButton(label, key, onClick, properties = {}) {
  const button = createElement("button", properties, label, key && createKeyLabel(key));
  button.onclick = onClick;
  button.onmousedown = (event) => event.preventDefault();
  return button;
}

export function showHelp() {
  /** @param {KeyBinding} binding */
  const renderBinding = ({ keys, label }) =>
    createElement("p", {}, createElement("span", {}, label), createElement("span", {}, keys.map(createKeyLabel)));
  const sections = [...bindingsByHeading].map(([heading, bindings]) =>
    createElement("section", {}, createElement("h3", {}, heading), bindings.map(renderBinding)),
  );
  const dialog = showDialog(createElement("h2", {}, "Keys"), createElement("div", { class: "key-bindings" }, sections));
  dialog.onclick = () => dialog.close();
  dialog.onkeydown = (event) => {
    if (event.key !== "?") return;
    event.stopPropagation();
    dialog.close();
  };
}

/**
 * Formats `event` in the notation of `KeyBinding.keys`.
 * @param {KeyboardEvent} event
 */
function formatKeyEvent(event) {
  let key = event.key === " " ? "Space" : event.key;
  if (key.length === 1) key = key.toLowerCase();
  // Whether a symbol or a digit needs Shift or AltGr depends on the keyboard layout.
  const isSymbol = key.length === 1 && key === key.toUpperCase();
  const hasControl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const modifiers = [hasControl && "Ctrl", !isSymbol && event.altKey && "Alt", !isSymbol && event.shiftKey && "Shift"];
  return [...modifiers.filter(Boolean), key].join("+");
}

addEventListener("keydown", (event) => {
  if (!event.key || event.defaultPrevented || document.querySelector("dialog[open]")) return;
  const key = formatKeyEvent(event);
  const target = event.target instanceof HTMLElement ? event.target : null;
  if (target?.matches(TEXT_INPUT_SELECTOR)) {
    if (key === "Escape") target.blur();
    if (key !== "Ctrl+Enter") return;
  }
  if (["Enter", "Space"].includes(key) && target?.matches("button:focus-visible, a:focus-visible")) return;
  const bindings = [...bindingsByHeading.values()].flat();
  const binding = bindings.find(
    ({ keys, handler, isEnabled }) => handler && keys.includes(key) && (!isEnabled || isEnabled()),
  );
  if (!binding) return;
  event.preventDefault();
  if (binding.allowRepeat || !event.repeat) binding.handler?.(key);
});
