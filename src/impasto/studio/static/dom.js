// Names and messages only ever reach the page as text, through these.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} selector
 * @param {ParentNode} [within]
 */
export function find(tag, selector = "", within = document) {
  const found = within.querySelector(tag + selector);
  if (!found) throw new Error(`The page has no ${tag}${selector}`);
  return /** @type {HTMLElementTagNameMap[Tag]} */ (found);
}

/**
 * Text that is the same is left alone, so that it stays selected and is not read aloud again.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(Node | string)[]} children
 */
export function make(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export function showProblem(error) {
  write(find("p", "#problem-text"), messageOf(error));
  find("dialog", "#problem").showModal();
}

/**
 * The old picture stays until the new one has loaded.
 * @param {HTMLImageElement} image
 * @param {string | null} address
 */
export function showPicture(image, address) {
  image.hidden = address === null;
  if (address === null) image.removeAttribute("src");
  else if (image.getAttribute("src") !== address) image.src = address;
}
