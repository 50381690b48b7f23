// The JSON of api/tracks, with the server's field names, and the page's own types.

import type { Point } from "../types.js";

export type RecordingIds = Record<"intersection" | "recording", string>;
export type Range = [low: number, high: number];
/** x, y, x, y... in pixels. A null is a coordinate that the camera cannot project. */
export type FlatPolyline = (number | null)[];
/** By camera, a cuboid's projected edges. */
export type Wireframes = Record<string, FlatPolyline[] | undefined>;
export type Dimension = "length" | "width" | "height";
export type SessionEvent = "overview" | "frame" | "selection" | "preview" | "options";
export type DisplayOption = "masks" | "cuboids" | "follow";

/** The response for a recording that has no tracks. */
export interface MissingTracks {
  stamp: null;
  failure: string | null;
}

export interface TracksOverview {
  /** Identifies the tracking result. */
  basis: string;
  /** Changes with each correction. */
  version: string;
  /** Changes whenever the overview does. */
  stamp: string;
  heads: { corrections: string[]; marks: string[] };
  /** The second is exclusive. */
  frames: Range;
  /** In meters. Null if no camera has a calibration. */
  region: { x: Range; y: Range } | null;
  /** A voxel's edge length, in meters. */
  voxel: number;
  /** `place` is a calibrated camera's position, and `pictures` is false if it has only masks. */
  cameras: Record<string, { place: Point | null; pictures: boolean }>;
  /** Trajectories, in meters. */
  traffic: Point[][];
  tracks: TrackSummary[];
  queue: QueueEntry[];
  /** The evaluation sample: the frames of each clip. */
  sample: number[][];
  verified: Record<string, Verification>;
  edits: EditSummary[];
  /** The name of the track that an add or a split created. */
  made?: string;
}

export interface TrackSummary {
  name: string;
  number: number;
  category: string;
  first: number;
  last: number;
  /** Whether it is a 2D track in `camera`. */
  flat: boolean;
  camera: string | null;
  start: Point;
  end: Point;
}

export interface QueueEntry {
  track: string;
  done: boolean;
  weight: number;
  reason: string;
  frame: number;
}

export interface Verification {
  author: string;
  problem: string | null;
  earlier: boolean;
}

export interface EditSummary {
  id: string;
  author: string;
  time: string;
  summary: string;
  frame: number;
  tracks: string[];
  /** Why the edit is not applied. */
  problem: string | null;
  /** The ids of conflicting edits. */
  rivals: string[];
}

export interface EditBody {
  kind: string;
  basis?: string;
  frame?: number;
  track?: string | null;
  [field: string]: unknown;
}

/** In meters and radians. */
export interface CuboidGeometry extends Record<Dimension, number> {
  x: number;
  y: number;
  yaw: number;
}

export interface Cuboid extends CuboidGeometry {
  track: string;
  wires: Wireframes;
  observable?: boolean;
  speed?: number;
  /** The number of cameras with a mask of it. */
  views?: number;
  /** Set by the page: the track is not in this frame, and this is its pose at its nearer end. */
  isPlaceholder?: boolean;
}

/** The selected cuboid while it is being edited. */
export interface CuboidPreview extends Cuboid {
  frame: number;
  changedFields: string[];
  isSubmitted: boolean;
}

export interface Mask {
  track: string | null;
  rings: FlatPolyline[];
}

export interface FrameResponse {
  cuboids: Cuboid[];
  views: Record<string, { seen: boolean; masks: Mask[] }>;
  /** `places` is x, y, x, y... in meters. */
  voxels: { track: string | null; places: number[] }[];
}

export interface LoadedFrame extends FrameResponse {
  frame: number;
  bitmaps: Map<string, ImageBitmap | null>;
}

/** The arrays have one value for each frame of the track. */
export interface Trajectory extends Record<Dimension, number> {
  x: number[];
  y: number[];
  yaw: number[];
  confidence: number[];
  /** The frames that have an edited pose. */
  edited: number[];
  observable: [firstFrame: number, isObservable: boolean][];
}
