// Unpacks a moving scene, in which time runs from 0 to 1. docs/formats.md has the layout.

import { decodeSpz, gunzip } from "player/spz.js";

/**
 * The parts that are all there, joined.
 * @param {Uint8Array<ArrayBuffer>} file It may be only the start of one.
 * @param {Scene[]} decoded Its parts so far, which this adds to.
 * @returns {Promise<Scene>}
 */
export async function decodeI4d(file, decoded) {
  let end = 16 + new DataView(file.buffer).getUint32(8, true);
  const { step, parts } = JSON.parse(new TextDecoder().decode(file.subarray(16, end)));
  for (const [index, { motion, gaussians }] of parts.entries()) {
    const part = file.subarray(end, (end += motion + gaussians));
    if (end <= file.length) decoded[index] ??= await decodePart(part, motion, step);
  }
  return { ...joined(decoded), until: parts[decoded.length]?.start };
}

/** @param {Scene[]} parts */
function joined(parts) {
  const count = parts.reduce((total, part) => total + part.count, 0);
  const [shapes, motions] = [16, 4].map((width) => new Float32Array(width * count));
  const palette = new Uint8Array(4 * parts[0].varying * count);
  let first = 0;
  for (const part of parts) {
    shapes.set(part.shapes, 16 * first);
    motions.set(part.motions ?? [], 4 * first);
    palette.set(part.palette, 4 * part.varying * first);
    first += part.count;
  }
  for (let i = 0; i < count; i++) shapes[16 * i + 15] = i;
  return { ...parts[0], count, shapes, motions, palette };
}

/** @type {(part: Uint8Array<ArrayBuffer>, spzStart: number, step: number) => Promise<Scene>} */
async function decodePart(part, spzStart, step) {
  const planes = await gunzip(part.subarray(0, spzStart));
  const scene = await decodeSpz(part.subarray(spzStart));
  const { count, shapes } = scene;
  const motions = new Float32Array(4 * count);
  /** @type {(i: number, first: number, bytes: number) => number} */
  const number = (i, first, bytes) =>
    bytes ? planes[first * count + i] + 256 * number(i, first + 1, bytes - 1) : 0;
  for (let i = 0; i < count; i++) {
    const life = (shapes[16 * i + 7] = 2 ** ((number(i, 2, 1) - 192) / 16));
    for (let axis = 0; axis < 3; axis++) {
      const folded = number(i, 3 + 4 * axis, 4);
      motions[4 * i + axis] = (((folded >>> 1) ^ -(folded & 1)) * step) / Math.min(life, 1);
    }
    motions[4 * i + 3] = number(i, 0, 2) / 20000 - 1;
  }
  return { ...scene, motions };
}
