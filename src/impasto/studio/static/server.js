// Requests to the studio. Addresses are relative, since the page's own may hold a secret.

/**
 * @typedef {object} Status As in status.py.
 * @property {string} name
 * @property {string} title
 * @property {string} kind
 * @property {number | null} seconds
 * @property {number} made
 * @property {string[]} notes
 * @property {string[]} advice
 * @property {"uploading" | "queued" | "posing" | "training" | "stopping" | "stopped" | "failed"
 *   | "done"} state
 * @property {string} stage
 * @property {number | null} done
 * @property {number | null} secondsLeft
 * @property {number} ahead
 * @property {number | null} gaussians
 * @property {number | null} photos
 * @property {boolean} hasCapture
 * @property {boolean} hasScene
 * @property {number | null} poster
 * @property {number | null} viewer
 * @property {boolean} isOpening
 * @property {string | null} error
 * @property {string | null} viewerError
 */

/**
 * @param {string} name
 * @param {string} [rest]
 */
export const addressOf = (name, rest = "") => `projects/${encodeURIComponent(name)}${rest}`;

/** @param {Status} project */
export const posterOf = ({ name, poster }) =>
  poster === null ? null : addressOf(name, `/poster/${poster}`);

/**
 * Its errors have messages for the user. After any but a GET, the page is brought up to date.
 * @param {string} method
 * @param {string} address
 * @param {unknown} [body] A file, or a value to send as JSON.
 * @param {AbortSignal} [signal]
 */
export async function ask(method, address, body, signal) {
  const content = body instanceof Blob ? body : JSON.stringify(body);
  const response = await fetch(address, { method, body: content, signal }).catch(() => {
    throw new Error(
      body instanceof File
        ? `${body.name} could not be sent. Check that it is still there, and the studio running.`
        : "The studio is not answering. Start it again, and training carries on where it was.",
    );
  });
  if (response.status === 403) throw new Error(await response.text());
  const answer = await response.json().catch(() => {
    throw new Error("The studio ran into a fault. The window that it was started in has more.");
  });
  if (!response.ok) throw new Error(answer.error);
  if (method !== "GET" && !(body instanceof Blob)) dispatchEvent(new Event("changed"));
  return answer;
}
