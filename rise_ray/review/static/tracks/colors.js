// Track colors match those of the report's overlays.

/** @import { TrackSummary } from "./types.js" */

const GOLDEN_RATIO_CONJUGATE = 0.618_034;
const UNTRACKED_COLOR = "#c9d1de";
const rootStyle = getComputedStyle(document.documentElement);

export const THEME_COLORS = {
  success: rootStyle.getPropertyValue("--success"),
  warning: rootStyle.getPropertyValue("--warning"),
  error: rootStyle.getPropertyValue("--error"),
  accent: rootStyle.getPropertyValue("--accent"),
  muted: rootStyle.getPropertyValue("--muted"),
  border: rootStyle.getPropertyValue("--border"),
};
export const GRID_COLOR = `${THEME_COLORS.border}90`;

/** @param {TrackSummary | undefined} track */
export function getTrackColor(track) {
  return track ? `hsl(${((track.number * GOLDEN_RATIO_CONJUGATE) % 1) * 360} 100% 64%)` : UNTRACKED_COLOR;
}
