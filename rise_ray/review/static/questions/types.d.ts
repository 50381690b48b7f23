// The JSON of api/questions, with the server's field names, and the page's own types.

import type { EditLog } from "../edit-queue.js";
import type { Box } from "../types.js";

// Boxes and lines are x1, y1, x2, y2 on the 1000 × 1000 grid.

/** By format: an option or a sentence; boxes or lines; a box or null for each key frame; groups of one or two boxes. */
export type Answer = string | null | AnswerItem[];
export type AnswerItem = Box | Box[] | null;
/** A tracked road user's box in each frame of the clip. */
export type BoxTrajectory = Box[];
/** Null stands for all questions. */
export type QueueName = string | null;

/** A question that is being edited. The answer of a choice question is the option's text. */
export interface QuestionDraft {
  type: string;
  format: string;
  text: string;
  refs: Box[];
  answer: Answer;
  options?: Record<string, string>;
}

/** A stored question. The answer of a choice question is a key of `options`. */
export interface Question extends QuestionDraft {
  id: string;
  scope: "static" | "dynamic";
}

export type QuestionChange = Pick<QuestionDraft, "text" | "refs" | "answer">;

export interface QuestionType {
  name: string;
  format: string;
  wordings: string[];
  options: string[] | null;
}

export interface Clip {
  name: string;
  intersection: string;
  recording: string;
  camera: string;
  /** In seconds. */
  start: number;
}

export interface SampleSummary extends Clip {
  split: string | null;
  /** The number of questions in each queue. */
  waiting: Record<string, number>;
  /** Whether `waiting` is out of date. */
  stale: boolean;
}

export interface QueuePosition {
  sample: SampleSummary;
  queue: QueueName;
}

export interface QuestionsOverview {
  samples: SampleSummary[];
  types: QuestionType[];
  audit: { drawn: number; left: number };
  /** The number of samples whose edits are not counted yet. Null before the server has looked for edits. */
  uncounted: number | null;
}

/** One question with its review status. */
export interface ReviewCase {
  id: string;
  /** The question that the next decision refers to. */
  subject: Question;
  /** The version in effect. Null if the question is deleted. */
  question: Question | null;
  /** Whether a reviewer added it. */
  own: boolean;
  stage: string;
  outcome: string | null;
  flagged: boolean;
  queue: string;
  problem: string | null;
  versions: AnswerVersion[];
  /** Set by the page while a decision is being saved. */
  isSaving?: boolean;
}

export interface AnswerVersion {
  by: string;
  did: string;
  question: Question | null;
  time?: string;
  note?: string;
}

export interface SampleState {
  heads: string[];
  /** The boxes of the masks in frame 0. */
  masks: Box[];
  paths: BoxTrajectory[];
  cases: ReviewCase[];
}

export interface OpenSample extends SampleState, QueuePosition {
  editLog: EditLog<DecisionBody, SampleState>;
}

export interface ReviewDecision {
  question?: Question | null;
  change?: QuestionChange | null;
  doubt?: boolean;
  adjudicates?: boolean;
  note?: string;
}

export interface DecisionBody extends ReviewDecision {
  type: string;
  subject?: Question;
  own?: boolean;
}

export interface AuditState {
  left: number;
  /** The next questions, without their answers. */
  coming: { sample: Clip; id: string; question: Omit<Question, "answer"> }[];
}

export interface ReviewProgress {
  uncounted: number;
  /** By question type, then by stage or outcome. */
  types: Record<string, Record<string, number>>;
  audit: string[];
}

export interface OverlayShape {
  /** The question's own array: mutating it edits the question. */
  box: Box;
  frame: number;
  color: string;
  label?: string;
  isLine?: boolean;
  /** Set for a ref. */
  refIndex?: number;
  /** Set for a part of the answer. */
  itemIndex?: number;
}

export interface CardActions {
  onAccept: () => unknown;
  onRevise: () => unknown;
  onDelete: () => unknown;
  onDoubt: () => unknown;
  onChooseOption: (option: string) => unknown;
  onSelectVersion: (index: number) => unknown;
}

export interface EditorOptions {
  title: string;
  /** A blind editor changes only the answer, and submits an option as soon as it is chosen. */
  isBlind?: boolean;
  maskBoxes?: Box[];
  trajectories?: BoxTrajectory[];
  /** If it rejects, the editor stays open. */
  onSubmit: (change: QuestionChange) => Promise<unknown>;
  /** The alternative to saving. */
  secondaryAction: { label: string; key: string; handler: () => unknown };
}
