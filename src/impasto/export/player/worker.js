// Decodes the scene once, and then orders it from far to near whenever it is asked.

let scene;

// Depth along `forward` alone decides the order, so moving the camera without turning it needs none.
// This is a radix sort on all 32 bits, since a backdrop may be a thousand times the subject's size.
function farToNear([x, y, z]) {
  const { count, shapes } = scene;
  const nearness = new Float32Array(count);
  const keys = new Int32Array(nearness.buffer);
  let order = new Uint32Array(count);
  for (let i = 0; i < count; i++) {
    nearness[i] = -(x * shapes[12 * i] + y * shapes[12 * i + 1] + z * shapes[12 * i + 2]);
    keys[i] ^= (keys[i] >> 31) | (1 << 31); // unsigned integers in the order of the floats
    order[i] = i;
  }
  let spare = new Uint32Array(count);
  for (const shift of [0, 11, 22]) {
    const starts = new Uint32Array(2049);
    for (let i = 0; i < count; i++) starts[((keys[i] >>> shift) & 2047) + 1]++;
    for (let digit = 1; digit < 2048; digit++) starts[digit] += starts[digit - 1];
    for (let i = 0; i < count; i++) spare[starts[(keys[order[i]] >>> shift) & 2047]++] = order[i];
    [order, spare] = [spare, order];
  }
  return order;
}

onmessage = async ({ data }) => {
  try {
    if (data.forward) {
      const order = farToNear(data.forward);
      postMessage({ order }, [order.buffer]);
    } else {
      scene = await decodeSpz(data.base64, data.rowTexels);
      postMessage({ scene }, [scene.colours.buffer]);
    }
  } catch (error) {
    postMessage({ failure: String(error) });
  }
};
