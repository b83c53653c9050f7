// The page of one project: its progress, or what went wrong, or the scene in the viewer.

import { sending } from "./capture.js";
import { newProject } from "./creating.js";
import { find, make, showPicture, showProblem, write } from "./dom.js";
import { addressOf, ask, posterOf } from "./server.js";
import { isBusy, STATES, work } from "./words.js";

/** @typedef {import("./server.js").Status} Status */

const stage = find("section", "#stage");
const message = find("div", "#message");

/** @type {Status} */
let shown;
/** The address of the viewer in the frame, and its number. */
let framed = "";
/** The project that has been asked to open, until it has. */
let opening = "";

/** @param {string} selector */
const button = (selector) => find("button", selector);

/** @param {string} action */
const act = (action) => ask("POST", addressOf(shown.name, `/${action}`)).catch(showProblem);

/** @param {Status | undefined} project With none, the viewer is let go. */
export function showProject(project) {
  showViewer(project);
  if (!project) return;
  shown = project;
  const { state, hasScene, hasCapture } = project;
  const failedLate = state === "failed" && hasScene; // what it had saved can still be used
  find("p", "#failure").hidden = !failedLate;
  write(find("p", "#failure"), project.error ?? "");
  const notes = project.notes.length + project.advice.length;
  write(find("h1", "#title"), project.title);
  write(find("span", "#badge"), STATES[state]);
  find("span", "#badge").dataset.state = state;
  write(button("#show-notes"), `Notes (${notes})`);
  button("#show-notes").hidden = !notes;
  button("#show-guide").hidden = !framed;
  button("#stop").hidden = !["queued", "posing", "training"].includes(state);
  button("#continue").hidden = !(hasCapture && (state === "stopped" || failedLate));
  button("#again").hidden = isBusy(project) || !hasCapture;
  button("#retry").hidden = !((state === "failed" && hasCapture && !hasScene) || project.viewerError);
  button("#other-photos").hidden = state !== "failed" || hasScene;
  showPicture(find("img", "#poster"), posterOf(project));
  showWork(project);
  showMessage(project);
  const wanted = hasScene && !isBusy(project) && !project.viewerError;
  if (!wanted || project.viewer !== null) opening = "";
  else if (!project.isOpening && opening !== project.name) {
    opening = project.name;
    ask("POST", addressOf(project.name, "/open")).catch(() => {}).finally(() => (opening = ""));
  }
}

/** @param {Status | undefined} project */
function showViewer(project) {
  const address = project?.viewer ? addressOf(project.name, "/viewer?darkMode") : "";
  const key = address && `${address} ${project?.viewer}`;
  if (key === framed) return;
  framed = key;
  // A frame that was given a new address would add to the browser's history.
  stage.querySelector("iframe")?.remove();
  if (address) stage.append(Object.assign(make("iframe"), { title: "Viewer", src: address }));
}

/** @param {Status} project */
function showWork(project) {
  const [doing, left] = work(project);
  const phase = ["uploading", "posing", "training"].indexOf(project.state);
  find("section", "#work").hidden = phase < 0;
  find("progress", "#progress").value = project.done ?? 0;
  write(find("span", "#doing"), doing);
  write(find("span", "#left"), left);
  [...find("ol", "#phases").children].forEach((step, index) => {
    step.ariaCurrent = index === phase ? "step" : null;
  });
}

/**
 * @param {Status} project
 * @returns {string[]} A title and a text, or nothing if there is a picture to see.
 */
function words(project) {
  const { state, hasScene } = project;
  if (state === "failed" && !hasScene) return ["This project did not finish", project.error ?? ""];
  if (framed) return [];
  if (project.viewerError) return ["The scene did not open", project.viewerError];
  if (state === "uploading") return ["Copying your files", "Keep this tab open until they are in."];
  if (state === "queued") {
    return ["Waiting its turn", `${work(project)[0]}. You can close this tab, and it will start.`];
  }
  if (state === "stopping") return ["Stopping", "What has been trained is being saved."];
  if (hasScene) return ["Opening the scene", "This takes a few seconds."];
  if (state === "stopped") return ["Stopped before training began", "Continue starts it again."];
  if (project.poster !== null) return [];
  return [
    "Finding where each photo was taken",
    "The cameras appear here as they are placed. You can close this tab, and the work goes on.",
  ];
}

/** @param {Status} project */
function showMessage(project) {
  const [title = "", text = ""] = words(project);
  message.hidden = !title;
  const failed = project.viewerError !== null || (project.state === "failed" && !project.hasScene);
  message.classList.toggle("failed", failed);
  write(find("h2", "#message-title"), title);
  write(find("p", "#message-text"), text);
}

button("#stop").onclick = () => act("stop");
button("#continue").onclick = () => act("start");
button("#retry").onclick = () => act(shown.hasScene ? "open" : "start");
button("#show-guide").onclick = () => find("dialog", "#guide").showModal();
button("#again").onclick = () => {
  const { title, name, kind } = shown;
  newProject({ title: `${title}, again`, description: `The capture of ${title}`, like: name }, kind);
};
button("#show-notes").onclick = () => {
  const notes = [...shown.advice, ...shown.notes].map((text) => make("li", text));
  find("ul", "#note-list").replaceChildren(...notes);
  find("dialog", "#notes").showModal();
};
button("#delete").onclick = () => {
  const { title, name } = shown;
  const dialog = find("dialog", "#deleting");
  write(find("h2", "#deleting-title"), `Delete “${title}”?`);
  button("#really-delete").onclick = () => {
    dialog.close();
    sending.get(name)?.abort();
    ask("DELETE", addressOf(name)).catch(showProblem);
    location.hash = "#/";
  };
  dialog.showModal();
};
