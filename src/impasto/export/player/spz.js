// Unpacks SPZ version 3 into the two tables that the renderer keeps in textures.

async function gunzip(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The three smaller parts are ten bits each, a sign and a size; the top two bits name the largest.
function unpackRotation(word, xyzw) {
  const largest = word >>> 30;
  let squares = 0;
  for (let part = 3; part >= 0; part--) {
    if (part === largest) continue;
    xyzw[part] = ((word & 511) / 511) * (word & 512 ? -Math.SQRT1_2 : Math.SQRT1_2);
    squares += xyzw[part] ** 2;
    word >>>= 10;
  }
  xyzw[largest] = Math.sqrt(Math.max(0, 1 - squares));
}

const padded = (texels, rowTexels) => 4 * rowTexels * Math.max(1, Math.ceil(texels / rowTexels));

// `shapes` has 12 floats a Gaussian: mean and opacity, scales and a spare, and the rotation.
// `colours` has four bytes for each of its SH coefficients, as the file stores them.
// Both are padded to whole rows of `rowTexels` texels.
async function decodeSpz(file, rowTexels) {
  const bytes = await gunzip(file);
  const view = new DataView(bytes.buffer);
  const count = view.getUint32(8, true);
  const coefficients = (bytes[12] + 1) ** 2;
  const unit = 2 ** -bytes[13];
  const [positions, opacities, constants, scales, rotations, varying] = [0, 9, 10, 13, 16, 20].map(
    (bytesBefore) => 16 + bytesBefore * count,
  );
  const shapes = new Float32Array(padded(3 * count, rowTexels));
  const colours = new Uint8Array(padded(coefficients * count, rowTexels));
  const xyzw = [0, 0, 0, 0];
  for (let i = 0; i < count; i++) {
    for (let axis = 0; axis < 3; axis++) {
      // Reading from a byte early puts the 24 bits at the top, where the shift extends their sign.
      shapes[12 * i + axis] = (view.getInt32(positions + 9 * i + 3 * axis - 1, true) >> 8) * unit;
      shapes[12 * i + 4 + axis] = Math.exp(bytes[scales + 3 * i + axis] / 16 - 10);
      colours[4 * coefficients * i + axis] = bytes[constants + 3 * i + axis];
      for (let k = 1; k < coefficients; k++) {
        const source = varying + 3 * ((coefficients - 1) * i + k - 1) + axis;
        colours[4 * (coefficients * i + k) + axis] = bytes[source];
      }
    }
    shapes[12 * i + 3] = bytes[opacities + i] / 255;
    unpackRotation(view.getUint32(rotations + 4 * i, true), xyzw);
    shapes.set(xyzw, 12 * i + 8);
  }
  return { count, coefficients, antialiased: Boolean(bytes[14] & 1), shapes, colours };
}
