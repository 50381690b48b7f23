// Default attributes of a new lane, inferred from its geometry. Lines are in meters.

/** @import { Point } from "../types.js" */
/** @import { LaneGeometry, PriorsState } from "./types.js" */

import { getDistance, mapPoint, subtractPoints } from "../geometry.js";

/** Lanes whose outward directions differ by less than 30 degrees are on the same arm. */
const MIN_SAME_ARM_COSINE = Math.cos(Math.PI / 6);
const COMPASS_POINTS = ["east", "north-east", "north", "north-west", "west", "south-west", "south", "south-east"];

/** @param {Point[]} line */
function getEndPoint(line) {
  return line[line.length - 1];
}

/**
 * The vector from the first point of `line` to its last.
 * @param {Point[]} line
 */
function getDisplacement(line) {
  return subtractPoints(getEndPoint(line), line[0]);
}

/**
 * @param {Point} a
 * @param {Point} b
 */
function computeDotProduct(a, b) {
  return a[0] * b[0] + a[1] * b[1];
}

/**
 * Orders a new lane's edges, and infers its movements and its arm.
 * @param {Point[][]} edges The first gives the direction of travel. The second may run either way, on either side.
 * @param {PriorsState} state
 */
export function inferLaneAttributes([firstEdge, secondEdge], { shapes, centre }) {
  const direction = getDisplacement(firstEdge);
  const alignedEdge =
    computeDotProduct(direction, getDisplacement(secondEdge)) < 0 ? secondEdge.toReversed() : secondEdge;
  const lateralOffset = subtractPoints(getEndPoint(firstEdge), getEndPoint(alignedEdge));
  const isFirstEdgeLeft = direction[0] * lateralOffset[1] - direction[1] * lateralOffset[0] > 0;
  const isInbound = getDistance(getEndPoint(firstEdge), centre) < getDistance(firstEdge[0], centre);
  const lane = {
    lines: isFirstEdgeLeft ? [firstEdge, alignedEdge] : [alignedEdge, firstEdge],
    movements: isInbound ? ["straight"] : [],
  };
  const outward = getOutwardDirection(lane);
  const existingLanes = Object.values(shapes).filter(({ kind }) => kind === "lane");
  const parallelLane = existingLanes.find(
    (other) => computeDotProduct(getOutwardDirection(other), outward) > MIN_SAME_ARM_COSINE,
  );
  const octant = Math.round((Math.atan2(outward[1], outward[0]) * 4) / Math.PI);
  const compassPoint = COMPASS_POINTS[(octant + COMPASS_POINTS.length) % COMPASS_POINTS.length];
  return {
    ...lane,
    arm:
      parallelLane?.arm ??
      makeUniqueName(
        compassPoint,
        existingLanes.map(({ arm }) => arm),
      ),
  };
}

/**
 * Returns `lane` with the opposite direction of travel.
 * @param {LaneGeometry} lane
 */
export function reverseLane({ lines, movements }) {
  return {
    lines: lines.toReversed().map((edge) => edge.toReversed()),
    movements: movements.length > 0 ? [] : ["straight"],
  };
}

/**
 * Appends a number to `baseName` if it is among `usedNames`.
 * @param {string} baseName
 * @param {(string | null)[]} usedNames
 */
export function makeUniqueName(baseName, usedNames) {
  let name = baseName;
  for (let suffix = 2; usedNames.includes(name); suffix++) name = `${baseName} ${suffix}`;
  return name;
}

/**
 * The unit vector along `lane` that points away from the intersection.
 * @param {LaneGeometry} lane
 */
function getOutwardDirection({ lines, movements }) {
  const direction = getDisplacement(lines[0]);
  const sign = movements.length > 0 ? -1 : 1;
  return mapPoint(direction, (value) => (sign * value) / Math.hypot(...direction));
}
