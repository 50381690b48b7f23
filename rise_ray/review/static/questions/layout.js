// The area below the toolbar: either the player with its side panel, or a message.

/** @import { Box, Child, Workspace } from "../types.js" */
/** @import { Clip } from "./types.js" */

import { createElement, createEmptyState, setChildren } from "../dom.js";
import { ClipPlayer } from "./player.js";

export class QuestionLayout {
  /** @param {Workspace} workspace */
  constructor(workspace) {
    this.player = new ClipPlayer(workspace);
    this.sidePanel = createElement("aside", { class: "panel" });
    this.content = createElement("div", { class: "content", hidden: true }, this.player.element, this.sidePanel);
    this.message = createElement("div", { hidden: true });
  }

  /**
   * @param {Clip} clip
   * @param {Box[]} focusBoxes The boxes to zoom to.
   * @param {boolean} shouldPlay
   * @param {Clip[]} upcomingClips Prefetched after `clip`.
   */
  showClip(clip, focusBoxes, shouldPlay, upcomingClips) {
    this.content.hidden = false;
    this.message.hidden = true;
    this.player.openClip(clip, focusBoxes, shouldPlay);
    this.player.prefetchClips([clip, ...upcomingClips]);
  }

  /**
   * Replaces the side panel's content, and keeps the case list's scroll position.
   * @param {...Child} children
   */
  setPanel(...children) {
    const scrollTop = this.sidePanel.querySelector(".cases")?.scrollTop ?? 0;
    setChildren(this.sidePanel, children);
    this.sidePanel.querySelector(".cases")?.scrollTo(0, scrollTop);
  }

  /**
   * @param {string} title
   * @param {...string} paragraphs
   */
  showMessage(title, ...paragraphs) {
    this.player.pauseAt(0);
    this.content.hidden = true;
    this.message.hidden = false;
    setChildren(this.sidePanel);
    setChildren(this.message, createEmptyState(title, ...paragraphs));
  }
}
