// The page of all projects.

import { find, showPicture, write } from "./dom.js";
import { posterOf } from "./server.js";
import { isBusy, STATES, summary } from "./words.js";

const list = find("ul", "#cards");

/** @type {Map<string, HTMLLIElement>} */
let cards = new Map();

/**
 * Cards are changed in place, so that the focus stays on them.
 * @param {import("./server.js").Status[]} projects
 */
export function showLibrary(projects) {
  find("section", "#welcome").hidden = projects.length > 0;
  find("section", "#library").hidden = find("button", "#new").hidden = projects.length === 0;
  const blank = () => find("li", "", document.importNode(find("template", "#card").content, true));
  cards = new Map(projects.map(({ name }) => [name, cards.get(name) ?? blank()]));
  const wanted = [...cards.values()];
  if (wanted.length !== list.children.length || wanted.some((c, i) => c !== list.children[i])) {
    list.replaceChildren(...wanted);
  }
  projects.forEach((project, index) => {
    const card = wanted[index];
    const badge = find("span", ".badge", card);
    const progress = find("progress", "", card);
    find("a", "", card).href = `#/${encodeURIComponent(project.name)}`;
    showPicture(find("img", "", card), posterOf(project));
    write(find("b", "", card), project.title);
    write(find("small", "", card), summary(project));
    write(badge, STATES[project.state]);
    badge.dataset.state = project.state;
    progress.hidden = !isBusy(project);
    progress.value = project.done ?? 0;
  });
}
