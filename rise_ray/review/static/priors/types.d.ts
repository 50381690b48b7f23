// The JSON of api/priors, with the server's field names, and the page's own types.

import type { Point, Size } from "../types.js";

/** A null is a point that the camera cannot project. */
export type Polyline = (Point | null)[];
export type VertexIndex = [lineIndex: number, pointIndex: number];

export interface PriorsState {
  heads: string[];
  shapes: Record<string, PriorShape>;
  authors: Record<string, string | undefined>;
  conflicts: Record<string, { by: string; value: EntryValue }[]>;
  unapplied: { key: string; shape: PriorShape | null; message: string }[];
  views: Record<string, CameraView>;
  /** The intersection's center, in meters. */
  centre: Point;
  /** Whether shapes are projected through the refined rig. */
  refined: boolean;
  /** Why the manifest cannot be read. */
  trouble: string | null;
}

/** Null deletes a shape, and "given" restores the version in the priors file. */
export type EntryValue = PriorShape | "given" | null;

export interface PriorShape {
  kind: string;
  /** In pixels of `camera`, or in meters on the ground if `camera` is null. */
  lines: Point[][];
  camera: string | null;
  basis: SourceView | null;
  arm: string;
  movements: string[];
  group: string | null;
  /** The 3D pose of a surveyed signal head. */
  head: object | null;
  layout: string | null;
}

export type LaneGeometry = Pick<PriorShape, "lines" | "movements">;

/** The camera that a shape was drawn in. `centre` is null if it has no calibration. */
export interface SourceView {
  camera: string;
  image_size: Size;
  centre: number[] | null;
}

export interface CameraView {
  basis: SourceView;
  /** The kinds for which this camera's own shapes override those on the ground. */
  own: string[];
  /** By key, the projections of the shapes on the ground. */
  figures: Record<string, ShapeProjection | undefined>;
  occluders: "marked" | "learned" | null;
}

/** In one camera's pixels. */
export interface ShapeProjection {
  outline: Polyline;
  handles: Polyline[];
  arrow?: Polyline | null;
}

export interface ProjectedShape extends ShapeProjection {
  key: string;
  shape: PriorShape;
  /** Whether the camera's own shapes of this kind override this ground shape. */
  isOverridden?: boolean;
}

export interface ShapeKind {
  name: string;
  color: string;
  /** The key that selects its drawing tool. A kind without one cannot be drawn. */
  shortcut?: string;
  /** For each line. */
  minPointCount: number;
  allowsMorePoints?: boolean;
  isOnGround?: boolean;
}
