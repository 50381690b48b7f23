// The JSON of api/calibration. Field names are the server's.

import type { Point, Size } from "../types.js";

/** The image in which a point is clicked: the camera's view, or the aerial image. */
export type ImageKind = "view" | "aerial";

export interface CalibrationState {
  heads: string[];
  points: ControlPoint[];
  cameras: Record<string, CameraState>;
  aerial: AerialImage | null;
  scale: { metres_per_pixel: number; ruler: Point[] | null } | null;
  metresPerPixel: number | null;
  /** Ground grid polylines in the aerial image. The first is the region's border. */
  grid: (Point | null)[][];
  conflicts: Record<string, { title: string; rivals: { by: string; value: EntryValue | null }[] }>;
  /** By entry key, why the entry is not applied. */
  unapplied: Record<string, string>;
  notes: string[];
  /** Why the manifest cannot be written. */
  trouble: string | null;
}

export interface AerialImage {
  /** The image's id. */
  picture: string;
  size: Size;
}

export interface ControlPoint {
  id: string;
  name: string;
  /** The pixel in the aerial image. */
  spot?: Point | null;
  /** Coordinates that were entered, in meters. */
  typed?: { xy: Point | null; z: number | null } | null;
  /** The resolved x, y and z, in meters. */
  place?: number[] | null;
}

export interface CameraState {
  size: Size;
  lens: LensSettings;
  lensChosen: boolean;
  /** The manifest's lens, if the camera is calibrated there. */
  statedLens: LensSettings | null;
  /** By point id, the clicked pixel. */
  clicks: Record<string, Point | null | undefined>;
  /** By point id, the projection of its world position. */
  expected: Record<string, Point | null | undefined>;
  /** By point id, the reprojection error in pixels. It is null if the point cannot be projected. */
  errors: Record<string, number | null | undefined>;
  grid: (Point | null)[][];
  onAerial?: Point | null;
  solution: CameraSolution | null;
  /** Why there is no solution. */
  problem: string;
  advice: string[];
  saved: boolean;
  /** The fingerprint of the solution. */
  key: string;
  /** Cameras and priors that may be in another coordinate frame. */
  strangers: string[];
}

/** Null fields are estimated by the solver. */
export interface LensSettings {
  lens: string;
  intrinsics: number[][] | null;
  distortion: number[] | null;
}

export interface CameraSolution {
  error: number;
  outliers: string[];
  centre: number[];
  height: number;
  positionDeviation: number;
  focal: number;
  focalDeviation: number | null;
  distortion: number[];
}

/** The fields of all kinds of stored entry that a conflict notice displays. */
export interface EntryValue {
  pixel?: Point;
  xy?: Point | null;
  z?: number | null;
  name?: string;
  lens?: string;
  metres_per_pixel?: number;
  size?: Size;
}

export interface SurveyRow {
  name: string;
  xy: Point;
  z: number | null;
}
