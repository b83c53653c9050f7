// A project's state, and times and sizes, in words.

/** @typedef {import("./server.js").Status} Status */

export const STATES = {
  uploading: "Uploading",
  queued: "Waiting",
  posing: "Finding cameras",
  training: "Training",
  stopping: "Stopping",
  stopped: "Stopped",
  failed: "Failed",
  done: "Ready",
};

/**
 * @param {number} count
 * @param {string} thing
 */
export const counted = (count, thing) =>
  `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;

/** @param {number} seconds */
export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 59) return `${Math.ceil(seconds)} s`;
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {number} bytes */
export const size = (bytes) =>
  bytes < 1e9 ? `${Math.ceil(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;

/** @param {number | null} share */
const percent = (share) => `${Math.floor(100 * (share ?? 0))}%`;

/** @param {Date} date */
export const day = (date) => date.toLocaleDateString("en-GB", { dateStyle: "medium" });

/**
 * What it is doing, and what is left of that.
 * @param {Status} project
 */
export function work(project) {
  const { state, done, secondsLeft, seconds, gaussians } = project;
  const left = secondsLeft === null ? "" : `${duration(secondsLeft)} left`;
  if (state === "uploading") return [`${percent(done)} uploaded`, "Keep this tab open"];
  if (state === "queued") return [`Behind ${counted(project.ahead, "other project")}`, ""];
  if (state === "stopping") return ["Saving", ""];
  if (state === "training") return [left || project.stage, gaussians ? counted(gaussians, "Gaussian") : ""];
  const then = seconds === null || project.hasScene ? "" : `then ${duration(seconds)} of training`;
  return [project.stage, [left, then].filter(Boolean).join(", ")];
}

/**
 * One line, for its card.
 * @param {Status} project
 */
export function summary(project) {
  const { state, photos, made } = project;
  if (state === "failed") return project.error ?? "";
  if (state === "stopped") return `${percent(project.done)} trained`;
  if (state === "done") return `${counted(photos ?? 0, "photo")} · ${day(new Date(1000 * made))}`;
  return work(project).filter(Boolean).join(" · ");
}

/** @param {Status} project */
export const isBusy = ({ state }) => !["stopped", "failed", "done"].includes(state);
