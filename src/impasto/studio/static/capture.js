// Files that were dropped or chosen, and sending them.

import { addressOf, ask } from "./server.js";
import { counted, day, size } from "./words.js";

/** @typedef {{ name: string, file: File }} Named The name includes its folders. */
/**
 * @typedef {object} Capture It has one of the last three.
 * @property {string} title
 * @property {string} description
 * @property {Named[]} [files]
 * @property {string} [path] In the studio's folder.
 * @property {string} [like] Another project, whose capture it shares.
 */

const AT_ONCE = 3;

/** @type {Map<string, AbortController>} The uploads that are under way, by project. */
export const sending = new Map();

addEventListener("beforeunload", (event) => {
  if (sending.size) event.preventDefault();
});

/** @param {string} name */
export const stemOf = (name) => name.replace(/\.[^.]*$/, "");

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<Named[]>}
 */
async function filesOf(entry) {
  if (entry.isFile) {
    const own = /** @type {FileSystemFileEntry} */ (entry);
    return [{ name: entry.fullPath.slice(1), file: await new Promise(own.file.bind(own)) }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const found = [];
  for (;;) {
    // It gives a hundred entries at a time.
    const batch = await new Promise(reader.readEntries.bind(reader));
    if (!batch.length) return found.flat();
    found.push(...(await Promise.all(batch.map(filesOf))));
  }
}

/** @param {DataTransfer} dropped */
export async function fromDrop(dropped) {
  const entries = [...dropped.items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (!entries.some((entry) => entry.isDirectory)) return fromFiles(dropped.files);
  return captureOf((await Promise.all(entries.map(filesOf))).flat());
}

/** @param {FileList} files */
export const fromFiles = (files) =>
  captureOf([...files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));

/**
 * @param {Named[]} given
 * @returns {Capture}
 */
function captureOf(given) {
  const shown = given.filter(({ name }) => !/(^|\/)\./.test(name));
  if (!shown.length) throw new Error("There are no files in that. Add photos, a video or a zip.");
  if (shown.length > 1 && shown.some(({ name }) => /^[^/]*\.(zip|r3d)$/i.test(name))) {
    throw new Error("A zip must hold the whole capture. Add it by itself.");
  }
  const [top] = shown[0].name.split("/");
  const isFolder = shown.every(({ name }) => name.startsWith(`${top}/`));
  const bytes = size(shown.reduce((sum, { file }) => sum + file.size, 0));
  const many = counted(shown.length, "file");
  if (isFolder) {
    const files = shown.map(({ name, file }) => ({ name: name.slice(top.length + 1), file }));
    return { title: top, description: `${top} · ${many} · ${bytes}`, files };
  }
  return shown.length === 1
    ? { title: stemOf(top), description: `${top} · ${bytes}`, files: shown }
    : { title: day(new Date()), description: `${many} · ${bytes}`, files: shown };
}

/**
 * The browser reads each file from its disk as it goes.
 * @param {string} project
 * @param {Named[]} files
 */
export async function send(project, files) {
  const waiting = files.entries();
  const upload = new AbortController();
  const sender = async () => {
    for (const [index, { file }] of waiting) {
      await ask("PUT", addressOf(project, `/files/${index}`), file, upload.signal);
    }
  };
  sending.set(project, upload);
  try {
    await Promise.all(Array.from({ length: AT_ONCE }, sender));
  } catch (error) {
    if (!upload.signal.aborted) throw error;
  } finally {
    upload.abort(); // once one file has failed, the others are of no use
    if (sending.get(project) === upload) sending.delete(project);
  }
}
