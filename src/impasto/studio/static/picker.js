// Chooses a capture that is in the studio's folder already.

import { stemOf } from "./capture.js";
import { find, make, showProblem, write } from "./dom.js";
import { ask } from "./server.js";
import { counted } from "./words.js";

/** @typedef {(capture: import("./capture.js").Capture) => void} OnChosen */

const dialog = find("dialog", "#picker");
const use = find("button", "#use-folder");
const place = find("p", "#place");

/**
 * @param {OnChosen} onChosen
 * @param {string[]} [parts] Of the folder to show.
 */
export function pick(onChosen, parts = []) {
  show(onChosen, parts).catch(showProblem);
}

/**
 * @param {OnChosen} onChosen
 * @param {string[]} parts
 */
async function show(onChosen, parts) {
  /** @type {{ entries: { name: string, folder: boolean }[], more: number, photos: number }} */
  const { entries, more, photos } = await ask("POST", "folders", parts.join("/"));
  /** @type {(path: string[], title: string) => void} */
  const choose = (path, title) => {
    dialog.close();
    onChosen({ title, description: path.join("/") || "The whole folder", path: path.join("/") });
  };
  const buttons = entries.map(({ name, folder }) => {
    const button = make("button", name);
    button.classList.toggle("folder", folder);
    button.onclick = () =>
      folder ? pick(onChosen, [...parts, name]) : choose([...parts, name], stemOf(name));
    return button;
  });
  if (parts.length) {
    buttons.unshift(make("button", "← Up"));
    buttons[0].onclick = () => pick(onChosen, parts.slice(0, -1));
  }
  find("ul", "#entries").replaceChildren(...buttons.map((button) => make("li", button)));
  write(place, [find("span", "#folder").textContent, ...parts].join("/"));
  const notes = [
    photos ? `This folder has ${counted(photos, "photo")}.` : "",
    more ? `${more} more entries are not shown.` : "",
    photos || entries.length ? "" : "Put photos, a video or a zip here, and they need no upload.",
  ];
  write(find("p", "#picker-note"), notes.join(" "));
  use.disabled = !photos && !(parts.length && entries.length);
  use.onclick = () => choose(parts, parts.at(-1) ?? "Scene");
  dialog.showModal();
  place.focus();
}
