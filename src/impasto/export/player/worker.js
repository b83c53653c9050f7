// Decodes the scene once, and then orders it from far to near whenever it is asked.

const FADED = Math.sqrt(2 * Math.log(255)); // lives from its peak, at which nothing shows

let scene;

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

// Depth along `forward` alone decides the order, so moving the camera without turning it needs none.
// This is a radix sort on all 32 bits, since a backdrop may be a thousand times the subject's size.
// Of a moving scene, it lists only what shows at `time`.
function farToNear([x, y, z], time) {
  const { shapes, motions } = scene;
  const nearness = new Float32Array(scene.count);
  const keys = new Int32Array(nearness.buffer);
  let order = new Uint32Array(scene.count);
  let count = 0;
  for (let i = 0; i < scene.count; i++) {
    let depth = x * shapes[12 * i] + y * shapes[12 * i + 1] + z * shapes[12 * i + 2];
    if (motions) {
      const age = time - motions[4 * i + 3];
      if (Math.abs(age) > FADED * shapes[12 * i + 7]) continue;
      depth += age * (x * motions[4 * i] + y * motions[4 * i + 1] + z * motions[4 * i + 2]);
    }
    nearness[i] = -depth;
    keys[i] ^= (keys[i] >> 31) | (1 << 31); // unsigned integers in the order of the floats
    order[count++] = i;
  }
  order = order.slice(0, count);
  let spare = new Uint32Array(count);
  for (const shift of [0, 11, 22]) {
    const starts = new Uint32Array(2049);
    for (let i = 0; i < count; i++) starts[((keys[order[i]] >>> shift) & 2047) + 1]++;
    for (let digit = 1; digit < 2048; digit++) starts[digit] += starts[digit - 1];
    for (let i = 0; i < count; i++) spare[starts[(keys[order[i]] >>> shift) & 2047]++] = order[i];
    [order, spare] = [spare, order];
  }
  return order;
}

onmessage = async ({ data }) => {
  try {
    if (data.forward) {
      const order = farToNear(data.forward, data.time);
      postMessage({ order, time: data.time }, [order.buffer]);
    } else {
      const file = bytesOf(data.base64);
      scene = await (isI4d(file) ? decodeI4d : decodeSpz)(file, data.rowTexels);
      postMessage({ scene }, [scene.colours.buffer]);
    }
  } catch (error) {
    postMessage({ failure: String(error) });
  }
};
