// The author name that is stored with each edit.

import { getElementById, promptForText } from "./dom.js";

const STORAGE_KEY = "author";
const MAX_NAME_LENGTH = 100;
const authorButton = getElementById("author");

export function getAuthor() {
  return authorButton.textContent;
}

/**
 * Prompts for a name unless local storage has one. Changing the name later reloads the page.
 * @param {string} defaultName
 */
export async function signIn(defaultName) {
  let name = localStorage.getItem(STORAGE_KEY);
  while (!name) name = await promptForName(defaultName);
  authorButton.textContent = name;
  localStorage.setItem(STORAGE_KEY, name);
  authorButton.onclick = async () => {
    const newName = await promptForName(name);
    if (!newName || newName === name) return;
    localStorage.setItem(STORAGE_KEY, newName);
    location.reload();
  };
}

/** @param {string} value The field's initial value. */
function promptForName(value) {
  const helpText = "It is stored with each of your edits. A second check needs another name than the first.";
  return promptForText("Your name", { value, helpText, maxLength: MAX_NAME_LENGTH });
}
