// Asks the studio how things stand, and shows the page that the address names.

import { find, messageOf, write } from "./dom.js";
import { showLibrary } from "./library.js";
import { showProject } from "./project.js";
import { ask } from "./server.js";

const PAUSE = 700; // milliseconds

let asked = 0;
let timer = 0;
/** @type {string | undefined} */
let page;

/** @param {{ folder: string, projects: import("./server.js").Status[] }} studio */
function show({ folder, projects }) {
  const project = projects.find(({ name }) => location.hash === `#/${encodeURIComponent(name)}`);
  find("main", "#home").hidden = project !== undefined;
  find("main", "#project").hidden = project === undefined;
  write(find("span", "#folder"), folder);
  showProject(project);
  if (!project) showLibrary(projects);
  document.title = project ? `${project.title} · impasto studio` : "impasto studio";
  const moved = page !== undefined && page !== (project?.name ?? "");
  page = project?.name ?? "";
  // The focus would be lost with the control that had it, and the keyboard start from the top.
  if (moved || document.activeElement?.checkVisibility() === false) {
    find("h1", project ? "#title" : ":is(#home section:not([hidden]) *)").focus();
  }
}

async function refresh() {
  clearTimeout(timer);
  const own = ++asked;
  const studio = await ask("GET", "projects").catch(messageOf);
  if (own !== asked) return; // a later question has been asked
  timer = setTimeout(refresh, PAUSE);
  const banner = find("p", "#offline");
  banner.hidden = typeof studio !== "string";
  if (typeof studio === "string") write(banner, studio);
  else show(studio);
}

for (const event of ["hashchange", "changed", "focus"]) addEventListener(event, refresh);
for (const close of document.querySelectorAll("[data-close]")) {
  close.addEventListener("click", () => close.closest("dialog")?.close());
}
refresh();
