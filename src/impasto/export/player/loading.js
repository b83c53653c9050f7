// Reads the scene out of the page, as the page arrives.

import { decodeI4d } from "player/i4d.js";
import { decodeSog } from "player/sog.js";

const PAUSE = 30; // milliseconds

/**
 * Each scene has all that has come so far, and the last is whole.
 * @param {Settings} settings
 * @returns {AsyncGenerator<Scene, undefined>}
 */
export async function* scenes({ lengths }) {
  const file = new Uint8Array(lengths.reduce((total, length) => total + (3 * length) / 4, 0));
  const elements = document.getElementsByClassName("splats");
  /** @type {Scene[]} */
  const parts = [];
  let [read, filled] = [0, 0];
  while (read < lengths.length) {
    const before = read;
    for (; elements[read]?.textContent?.length === lengths[read] && read < lengths.length; read++) {
      const text = atob(elements[read].textContent ?? "");
      for (let i = 0; i < text.length; i++) file[filled++] = text.charCodeAt(i);
    }
    if (read > before) {
      const bytes = file.subarray(0, filled);
      const moves = new TextDecoder().decode(bytes.subarray(0, 4)) === "I4DS";
      yield moves ? await decodeI4d(bytes, parts) : await decodeSog(bytes);
    } else if (document.readyState === "loading") {
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
    } else {
      throw new Error("the file is cut short. Download it again, or ask for another copy");
    }
  }
}
