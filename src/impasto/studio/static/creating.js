// The way to a new project: its capture, and then its name and how long to wait.

import { fromDrop, fromFiles, send } from "./capture.js";
import { find, messageOf, showProblem, write } from "./dom.js";
import { pick } from "./picker.js";
import { ask } from "./server.js";

/** @typedef {import("./capture.js").Capture} Capture */

const dialog = find("dialog", "#creating");
const form = find("form", "#form");
const drop = find("div", "#drop");
const name = find("input", "#name");
const minutes = find("input", "#minutes");
const kind = find("select", "#kind");
const start = find("button", "#start");
const problem = find("p", "#creating-error");

/** @type {Capture | null} */
let capture = null;

/**
 * @param {Capture | null} chosen With none, it asks for one.
 * @param {string} [itsKind]
 */
export function newProject(chosen, itsKind = "still") {
  if (!dialog.open) form.reset();
  capture = chosen;
  find("div", "#creating-drop").append(drop);
  find("div", "#creating-drop").hidden = chosen !== null;
  find("div", "#settings").hidden = start.hidden = chosen === null;
  problem.hidden = true;
  kind.value = itsKind;
  offerMinutes();
  dialog.showModal();
  if (chosen === null) return find("button", "#pick-files").focus();
  write(find("span", "#chosen"), chosen.description);
  name.value = chosen.title.slice(0, name.maxLength);
  name.focus();
  name.select();
}

const wait = () => find("input", "[name=wait]:checked").value;

function offerMinutes() {
  find("label", "#other").hidden = minutes.disabled = wait() !== "other";
}

/** @param {Capture} chosen */
async function create({ files, path, like }) {
  const made = await ask("POST", "projects", {
    title: name.value.toWellFormed(),
    seconds: 60 * Number(wait() === "other" ? minutes.value : wait()),
    kind: kind.value,
    files: files?.map((own) => ({ name: own.name, size: own.file.size })),
    path,
    like,
  });
  dialog.close();
  location.hash = `#/${encodeURIComponent(made.name)}`;
  send(made.name, files ?? []).catch(showProblem);
}

form.onchange = offerMinutes;
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (capture === null || start.disabled) return;
  start.disabled = true;
  try {
    await create(capture);
  } catch (error) {
    write(problem, messageOf(error));
    problem.hidden = false;
  }
  start.disabled = false;
});

// The empty library and the dialog take turns with the one place to drop files.
const placeDrop = () => dialog.open || find("div", "#welcome-drop").append(drop);
dialog.onclose = placeDrop;
placeDrop();

for (const selector of ["#new", "#change", "#other-photos"]) {
  find("button", selector).onclick = () => newProject(null);
}
find("button", "#pick-here").onclick = () => pick(newProject);
for (const [button, selector] of [["#pick-files", "#files"], ["#pick-folder", "#directory"]]) {
  const input = find("input", selector);
  find("button", button).onclick = () => input.click();
  input.onchange = () => {
    try {
      if (input.files?.length) newProject(fromFiles(input.files));
    } catch (error) {
      showProblem(error);
    }
    input.value = ""; // so that the same files can be chosen again
  };
}

/** @param {DragEvent} event */
const hasFiles = (event) => event.dataTransfer?.types.includes("Files");

addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  if (!event.dataTransfer || !hasFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  fromDrop(event.dataTransfer).then(newProject, showProblem);
});
