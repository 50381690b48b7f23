// A dialog with a list that is filtered by typing.

import { createElement, scrollToSelectedItem, setChildren, showDialog } from "../dom.js";

const MAX_RESULT_COUNT = 100;

/**
 * @template {{name: string, description: string}} Item
 * @param {string} title
 * @param {Item[]} items Only `name` is searched.
 * @param {(item: Item) => unknown} onSelect
 */
export function showSearchDialog(title, items, onSelect) {
  let results = items;
  let activeIndex = 0;
  const resultList = createElement("ul", { class: "list" });
  const input = createElement("input", { "aria-label": title, placeholder: "Type to search, then Enter" });
  const dialog = showDialog(
    createElement("div", { class: "search" }, createElement("h2", {}, title), input, resultList),
  );

  /** @param {Item} item */
  function selectItem(item) {
    dialog.close();
    dialog.remove(); // The close event is asynchronous, and until then the input would capture the next key.
    onSelect(item);
  }

  function renderResults() {
    const rows = results
      .slice(0, MAX_RESULT_COUNT)
      .map((item, index) =>
        createElement(
          "li",
          { "aria-selected": index === activeIndex, onclick: () => selectItem(item) },
          createElement("b", {}, item.name),
          createElement("span", { class: "muted" }, item.description),
        ),
      );
    setChildren(resultList, rows);
    scrollToSelectedItem(resultList);
  }

  input.oninput = () => {
    const terms = input.value.toLowerCase().split(/\s+/);
    /** @param {Item} item */
    const getPrefixScore = ({ name }) => Number(name.toLowerCase().startsWith(terms[0]));
    results = items
      .filter(({ name }) => terms.every((term) => name.toLowerCase().includes(term)))
      .sort((a, b) => getPrefixScore(b) - getPrefixScore(a));
    activeIndex = 0;
    renderResults();
  };
  input.onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    activeIndex = Math.max(Math.min(activeIndex + step, results.length - 1, MAX_RESULT_COUNT - 1), 0);
    if (step) renderResults();
    else if (results.length > 0) selectItem(results[activeIndex]);
  };
  renderResults();
}
