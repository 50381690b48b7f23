// Types that all pages share. Declaration files are read only by `tsc`; the browser never loads them.

/** [x, y] */
export type Point = [number, number];
/** [width, height] */
export type Size = [number, number];
/** [x1, y1, x2, y2] */
export type Box = [number, number, number, number];
export type Context2D = CanvasRenderingContext2D;

/** An element's content. Arrays are flattened, and false, null and undefined are skipped. */
export type Child = Node | string | number | false | null | undefined | Child[];
export type ElementProperties<Element> = {
  [Name in Exclude<keyof Element, "style">]?: Element[Name] | null | undefined;
} & {
  class?: string;
  style?: Partial<CSSStyleDeclaration>;
  [attribute: `${string}-${string}`]: string | boolean | null;
};
/** The CSS class that colors a status text. */
export type StatusClass = "success" | "warning" | "error" | "muted";
export type QueryParameters = Record<string, string | number | boolean | null | undefined>;

export interface KeyBinding {
  /** Such as "a", "Shift+a", "Ctrl+z" (also ⌘), "Shift+ArrowLeft", "Space" or "?". */
  keys: string[];
  label: string;
  /** A binding without a handler, such as {keys: ["Drag"], label: "Move"}, appears only in the help dialog. */
  handler?: (key: string) => unknown;
  /** Of the bindings for one key, the first enabled one runs. */
  isEnabled?: () => boolean;
  /** Whether the handler also runs on auto-repeat. */
  allowRepeat?: boolean;
}

export interface DragHandler {
  onMove?: (point: Point) => unknown;
  onRelease?: (point: Point) => unknown;
}

export type EditAction = "save" | "undo" | "redo";
/** `body` is that of the edit that was saved, undone or redone. It is null for a revert. */
export interface EditEvent<Body> {
  body: Body | null;
  action: EditAction;
}

/** The response of api/workspace. */
export interface Workspace {
  path: string;
  pages: string[];
  user: string;
  intersections: Intersection[];
}

export interface Intersection {
  id: string;
  cameras: Camera[];
  recordings: Recording[];
}

export interface Camera {
  id: string;
  size: Size;
  calibrated: boolean;
}

export interface Recording {
  id: string;
  fps: number;
  cameras: string[];
}

export interface FrameSource {
  intersection: string;
  recording: string;
  camera: string;
  /** Downscale to this width, in pixels. */
  width?: number | null | undefined;
  /** Only every step-th frame will be requested. */
  step?: number;
}
