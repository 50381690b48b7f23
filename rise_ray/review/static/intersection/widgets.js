// Form controls and notices of the Priors and Calibration pages.

/** @import { Child, ElementProperties } from "../types.js" */

import { getErrorMessage } from "../assertions.js";
import { createElement, MAX_INPUT_LENGTH, setChildren, showToast } from "../dom.js";

/** @typedef {{label: string, onClick: () => unknown}} NoticeAction */

/** Lets the click that blurred a field reach its button before the button is replaced. */
const RENDER_DELAY_MS = 250;

/**
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => unknown} onChange Called on Enter or blur. Its errors are shown as toasts.
 * @param {ElementProperties<HTMLInputElement>} properties
 */
export function createTextField(label, value, onChange, properties = {}) {
  const input = createElement("input", { value, maxLength: MAX_INPUT_LENGTH, spellcheck: false, ...properties });
  input.onchange = async () => {
    try {
      await onChange(input.value.trim());
    } catch (error) {
      showToast(getErrorMessage(error), "error");
    }
  };
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    input.blur();
  };
  return createElement("label", { class: "field" }, createElement("span", { class: "muted" }, label), input);
}

/**
 * Replaces the children of `element`. If one of its fields has focus, this is deferred until the field is blurred.
 * @param {HTMLElement} element
 * @param {() => Child} renderChildren
 */
export function renderWhenUnfocused(element, renderChildren) {
  const { activeElement } = document;
  if (
    activeElement instanceof HTMLElement &&
    element.contains(activeElement) &&
    activeElement.matches("input, select")
  ) {
    activeElement.onblur = () => setTimeout(() => renderWhenUnfocused(element, renderChildren), RENDER_DELAY_MS);
  } else {
    setChildren(element, renderChildren());
  }
}

/**
 * Creates a warning with a button for each of `actions`.
 * @param {Child} content
 * @param {NoticeAction[]} actions
 */
export function createNotice(content, actions = []) {
  const buttons = actions.map(({ label, onClick }) => createElement("button", { onclick: onClick }, label));
  return createElement(
    "div",
    { class: "notice" },
    createElement("p", {}, content),
    buttons.length > 0 && createElement("div", { class: "row" }, buttons),
  );
}
