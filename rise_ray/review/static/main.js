// The application shell. Each page is PAGE/page.js, which exports mountPage(root, workspace), and PAGE/page.css.

/** @import { Workspace } from "./types.js" */

import { getJson } from "./api-client.js";
import { getErrorMessage } from "./assertions.js";
import { signIn } from "./author.js";
import { createElement, createEmptyState, getElementById, setChildren, showToast } from "./dom.js";
import { registerKeyBindings, showHelp } from "./keyboard.js";

/** @param {string} pageName */
function formatPageTitle(pageName) {
  return pageName[0].toUpperCase() + pageName.slice(1);
}

/** @param {string} pageName */
function openPage(pageName) {
  location.assign(`?page=${pageName}${location.hash}`);
}

/**
 * @param {string} pageName
 * @param {boolean} isCurrent
 */
function createPageLink(pageName, isCurrent) {
  const link = createElement(
    "a",
    { href: `?page=${pageName}`, "aria-current": isCurrent ? "page" : null },
    formatPageTitle(pageName),
  );
  link.onclick = (event) => {
    event.preventDefault();
    openPage(pageName);
  };
  return link;
}

/** @param {HTMLElement} root */
async function startApp(root) {
  /** @type {Workspace} */
  const workspace = await getJson("workspace");
  const { pages, path } = workspace;
  const pageName = pages.find((name) => name === new URLSearchParams(location.search).get("page")) ?? pages[0];
  setChildren(
    getElementById("pages"),
    pages.map((name) => createPageLink(name, name === pageName)),
  );
  const shortPath = path.split("/").slice(-2).join("/");
  const pathElement = getElementById("path");
  pathElement.textContent = shortPath;
  pathElement.title = path;
  document.title = `${formatPageTitle(pageName)} · ${shortPath}`;
  document.head.append(createElement("link", { rel: "stylesheet", href: `${pageName}/page.css` }));
  root.className = pageName;
  const [pageModule] = await Promise.all([import(`./${pageName}/page.js`), signIn(workspace.user)]);
  const nextPageName = pages[(pages.indexOf(pageName) + 1) % pages.length];
  registerKeyBindings("Everywhere", [
    { keys: ["?"], label: "These keys", handler: showHelp },
    { keys: ["Alt+n"], label: "Next page", handler: () => openPage(nextPageName) },
    { keys: ["Wheel"], label: "Zoom a picture" },
    { keys: ["Drag"], label: "Move a picture" },
  ]);
  await pageModule.mountPage(root, workspace);
}

// Event handlers do not await the promises that they start: their errors are reported here.
addEventListener("unhandledrejection", ({ reason }) => {
  if (reason.name !== "AbortError") showToast(reason.message, "error");
});
addEventListener("error", ({ message }) => showToast(message, "error"));
getElementById("help").onclick = showHelp;

const pageRoot = getElementById("page");
try {
  await startApp(pageRoot);
} catch (error) {
  pageRoot.className = "";
  setChildren(pageRoot, createEmptyState("This page cannot be shown", getErrorMessage(error)));
} finally {
  document.body.dataset.ready = "";
}
