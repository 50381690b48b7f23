// Saving a camera to the manifest, and pasting surveyed points.

/** @import { ControlPointEditor } from "./control-points.js" */

import { postJson } from "../api-client.js";
import { getErrorMessage } from "../assertions.js";
import { createElement, setChildren, showDialog, showToast, waitForClose } from "../dom.js";
import { hasPendingEdits } from "../edit-queue.js";
import { parseSurveyTable } from "./table-parser.js";

/** @param {ControlPointEditor} editor */
export async function saveCamera(editor) {
  const { camera, frameSelector, store } = editor;
  const parameters = { intersection: frameSelector.intersection.id, camera: frameSelector.cameraId, shown: camera.key };
  if (hasPendingEdits()) return showToast("The last change is still being solved: look at the result, then save.");
  if (!camera.solution) return showToast(`Not solved yet: ${camera.problem}.`);
  if (camera.saved) return showToast("The manifest has this calibration already.", "success");
  if (camera.strangers.length > 0 && !(await confirmCoordinateFrame(camera.strangers))) return;
  // Store the lens settings first. The solver otherwise treats the manifest's lens as fixed and stops refining it.
  if (!camera.lensChosen) await editor.updateLens({});
  try {
    await postJson("calibration/camera", parameters, null);
    showToast(
      `${parameters.camera} is in the manifest. The manifest as it was is kept in reviews/manifests/.`,
      "success",
    );
  } catch (error) {
    showDialog(
      createElement(
        "form",
        { method: "dialog", class: "wide" },
        createElement("h2", {}, "Not saved"),
        createElement("pre", {}, getErrorMessage(error)),
        createElement("button", {}, "Close"),
      ),
    );
  }
  await store.refreshState();
}

/** @param {string[]} unlinkedNames Cameras and priors that may be in another coordinate frame. */
async function confirmCoordinateFrame(unlinkedNames) {
  const dialog = showDialog(
    createElement(
      "form",
      { method: "dialog", class: "wide" },
      createElement("h2", {}, "These may be in other coordinates"),
      createElement(
        "p",
        {},
        `Nothing shows that your points share their coordinates with ${unlinkedNames.join(", ")}.`,
      ),
      createElement(
        "p",
        { class: "muted" },
        "To keep their coordinates, give two or more of your points those: type them, or click the points in a calibrated view and press K. Save anyway if you will calibrate or draw those again too.",
      ),
      createElement(
        "div",
        { class: "row" },
        createElement("button", { class: "primary" }, "Go back"),
        createElement("button", { value: "save" }, "Save anyway"),
      ),
    ),
  );
  return (await waitForClose(dialog)) === "save";
}

/** @param {ControlPointEditor} editor */
export function showSurveyDialog(editor) {
  const placeholder = "kerb 1, 500312.41, 5403118.07, 212.6\nkerb 2, 500331.90, 5403102.55, 212.4";
  const textArea = createElement("textarea", { rows: 12, placeholder, "aria-label": "Surveyed points" });
  const errorMessage = createElement("p", { class: "error" });
  const help = createElement(
    "p",
    { class: "muted" },
    "One a line: a name, x (east), y (north) and optionally z, in metres. Cells from a spreadsheet will do.",
  );
  const form = createElement(
    "form",
    { method: "dialog", class: "wide" },
    createElement("h2", {}, "Surveyed points"),
    help,
    textArea,
    errorMessage,
    createElement("button", { class: "primary" }, "Add"),
  );
  form.onsubmit = (event) => {
    try {
      editor.importSurvey(parseSurveyTable(textArea.value));
    } catch (error) {
      event.preventDefault();
      setChildren(errorMessage, getErrorMessage(error));
    }
  };
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  };
  showDialog(form);
}
