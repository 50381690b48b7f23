// The kinds of prior shape, with their colors and labels.

/** @import { PriorShape, ShapeKind } from "./types.js" */

/** @type {Record<string, ShapeKind>} */
export const SHAPE_KINDS = {
  lane: { name: "Lane", shortcut: "l", color: "#5bc8ff", minPointCount: 2, allowsMorePoints: true, isOnGround: true },
  stop_line: { name: "Stop line", shortcut: "s", color: "#ff6b81", minPointCount: 2, isOnGround: true },
  crosswalk: {
    name: "Crosswalk",
    shortcut: "c",
    color: "#ffd84d",
    minPointCount: 3,
    allowsMorePoints: true,
    isOnGround: true,
  },
  signal_region: { name: "Signal region", shortcut: "g", color: "#2fd48a", minPointCount: 2 },
  signal_head: { name: "Signal head", color: "#2fd48a", minPointCount: 0 },
  occluder: { name: "Occluder", shortcut: "o", color: "#d58bff", minPointCount: 3, allowsMorePoints: true },
  clearing: { name: "Clearing", shortcut: "e", color: "#ffffff", minPointCount: 3, allowsMorePoints: true },
};
export const MOVEMENT_SHORTCUTS = { left: "a", straight: "w", right: "d" };
export const MOVEMENTS = Object.keys(MOVEMENT_SHORTCUTS);
export const LAYOUT_CHOICES = [["", "from its arms"], "crossroads", "t-junction", "roundabout", "multi-arm"];
const EXIT_LANE_COLOR = "#9aa9ff";

/** @param {PriorShape} shape */
export function getShapeColor(shape) {
  return shape.kind === "lane" && shape.movements.length === 0 ? EXIT_LANE_COLOR : SHAPE_KINDS[shape.kind].color;
}

/**
 * Returns a short text that distinguishes `shape` from others of its kind, or null.
 * @param {PriorShape} shape
 */
export function describeShape(shape) {
  if (shape.kind !== "lane") return shape.layout ?? shape.group;
  const movements = MOVEMENTS.filter((movement) => shape.movements.includes(movement));
  return `${shape.arm}: ${movements.join(", ") || "leaves"}`;
}
