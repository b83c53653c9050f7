// Draws each Gaussian as one rectangle, by the same rules as impasto's own rasteriser.

const VERTEX_SHADER = `#version 300 es
precision highp float;
precision highp int;
uniform highp sampler2D shapes, palette, codebook, motions;
uniform int varyingCount;
uniform bool antialiased, moving;
uniform mat3 cameraFromWorld;
uniform vec3 eye;
uniform vec2 size;
uniform float focal, near, time;
in uint row;
out vec2 sigmas;
flat out vec4 paint;

vec4 texel(highp sampler2D table, int index) {
  int width = textureSize(table, 0).x;
  return texelFetch(table, ivec2(index % width, index / width), 0);
}

vec3 turned(vec4 q, vec3 v) { return v + 2.0 * cross(q.xyz, cross(q.xyz, v) + q.w * v); }

vec3 colourFrom(vec3 direction, vec4 own) {
  float x = direction.x, y = direction.y, z = direction.z;
  float harmonics[15] = float[](
    -0.48860251 * y, 0.48860251 * z, -0.48860251 * x,
    1.09254843 * x * y, -1.09254843 * y * z, 0.31539157 * (3.0 * z * z - 1.0),
    -1.09254843 * x * z, 0.54627422 * (x * x - y * y),
    0.59004359 * y * (y * y - 3.0 * x * x), 2.89061144 * x * y * z,
    0.45704580 * y * (1.0 - 5.0 * z * z), 0.37317633 * z * (5.0 * z * z - 3.0),
    0.45704580 * x * (1.0 - 5.0 * z * z), 1.44530572 * z * (x * x - y * y),
    0.59004359 * x * (3.0 * y * y - x * x));
  vec3 colour = 0.5 + 0.28209479 * own.rgb;
  for (int k = 0; k < varyingCount; k++) {
    ivec3 levels = ivec3(255.0 * texel(palette, varyingCount * int(own.a) + k).rgb + 0.5);
    for (int c = 0; c < 3; c++)
      colour[c] += harmonics[k] * texelFetch(codebook, ivec2(levels[c], 0), 0).r;
  }
  return max(colour, 0.0);
}

void main() {
  gl_Position = vec4(0, 0, 2, 1); // out of sight, unless it gets to the end
  vec4 mean = texel(shapes, 4 * int(row));
  vec4 sizes = texel(shapes, 4 * int(row) + 1);
  if (moving) {
    vec4 motion = texel(motions, int(row));
    float age = time - motion.w, lives = age / sizes.w;
    mean = vec4(mean.xyz + age * motion.xyz, mean.w * exp(-0.5 * lives * lives));
  }
  vec3 point = cameraFromWorld * (mean.xyz - eye);
  if (point.z <= near) return;

  // The rows of the projection's Jacobian, in the Gaussian's own scaled axes.
  vec2 slope = point.xy / point.z, limit = 0.65 * size / focal, held = clamp(slope, -limit, limit);
  vec3 scales = sizes.xyz * focal / point.z;
  vec4 back = texel(shapes, 4 * int(row) + 2) * vec4(-1, -1, -1, 1);
  vec3 across = scales * turned(back, vec3(1, 0, -held.x) * cameraFromWorld);
  vec3 down = scales * turned(back, vec3(0, 1, -held.y) * cameraFromWorld);

  const float BLUR = 0.3;
  float xx = dot(across, across), xy = dot(across, down), yy = dot(down, down) + BLUR;
  vec3 normal = cross(across, down);
  float sharp = dot(normal, normal), blurred = sharp + BLUR * (xx + yy);
  float opacity = antialiased ? mean.w * sqrt(sharp / blurred) : mean.w;
  if (!(255.0 * opacity > 1.0)) return;

  xx += BLUR;
  float longer = 0.5 * (xx + yy) + length(vec2(0.5 * (xx - yy), xy));
  vec2 axis = xx > yy ? vec2(longer - yy, xy) : vec2(xy, longer - xx + 1e-9);
  axis /= length(axis);
  vec2 corner = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0 - 1.0;
  sigmas = corner * sqrt(2.0 * log(255.0 * opacity));
  vec2 offset = sigmas * sqrt(vec2(longer, blurred / longer));
  vec2 pixel = focal * slope + offset.x * axis + offset.y * vec2(-axis.y, axis.x);
  paint = vec4(colourFrom(normalize(mean.xyz - eye), texel(shapes, 4 * int(row) + 3)), opacity);
  gl_Position = vec4(pixel * vec2(2, -2) / size, 0, 1);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec2 sigmas;
flat in vec4 paint;
out vec4 result;

void main() {
  float alpha = min(0.99, paint.a * exp(-0.5 * dot(sigmas, sigmas)));
  if (255.0 * alpha < 1.0) discard;
  result = alpha * vec4(paint.rgb, 1);
}`;

/** It belongs to one WebGL context, and is made anew if that is lost. */
export class Renderer {
  isSorted = false;
  count = 0;
  size = "";

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Scene} scene
   */
  constructor(canvas, scene) {
    const gl = canvas.getContext("webgl2", { alpha: false, antialias: false, depth: false });
    if (!gl) throw new Error("this browser has no WebGL 2");
    this.gl = gl;
    this.program = gl.createProgram();
    this.attach(gl.VERTEX_SHADER, VERTEX_SHADER);
    this.attach(gl.FRAGMENT_SHADER, FRAGMENT_SHADER);
    gl.linkProgram(this.program);
    if (!gl.getProgramParameter(this.program, gl.LINK_STATUS))
      throw new Error(`its shaders did not compile: ${gl.getProgramInfoLog(this.program)}`);
    gl.useProgram(this.program);

    const row = gl.getAttribLocation(this.program, "row");
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.enableVertexAttribArray(row);
    gl.vertexAttribIPointer(row, 1, gl.UNSIGNED_INT, 0, 0);
    gl.vertexAttribDivisor(row, 1);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);

    // Hundreds of faint layers, each rounded to eight bits, would shift the colours.
    const halves = ["float", "half_float"].some((kind) => gl.getExtension(`EXT_color_buffer_${kind}`));
    this.format = halves ? gl.RGBA16F : gl.RGBA8;
    this.framebuffer = gl.createFramebuffer();
    gl.bindRenderbuffer(gl.RENDERBUFFER, (this.picture = gl.createRenderbuffer()));

    this.load(scene);
  }

  /** @param {Scene} scene In place of any that it had. */
  load(scene) {
    const gl = this.gl;
    this.upload(0, "shapes", gl.RGBA32F, scene.shapes);
    this.upload(1, "palette", gl.RGBA8, scene.palette);
    this.upload(2, "codebook", gl.R32F, scene.codebook);
    if (scene.motions) this.upload(3, "motions", gl.RGBA32F, scene.motions);
    gl.uniform1i(this.uniform("moving"), Number(Boolean(scene.motions)));
    gl.uniform1i(this.uniform("varyingCount"), scene.varying);
    gl.uniform1i(this.uniform("antialiased"), Number(scene.antialiased));
  }

  /** @type {(kind: number, source: string) => void} */
  attach(kind, source) {
    const shader = /** @type {WebGLShader} */ (this.gl.createShader(kind));
    this.gl.shaderSource(shader, source);
    this.gl.compileShader(shader);
    this.gl.attachShader(this.program, shader);
  }

  /** @param {string} name */
  uniform(name) {
    return this.gl.getUniformLocation(this.program, name);
  }

  /** @type {(unit: number, name: string, format: number, values: Float32Array | Uint8Array) => void} */
  upload(unit, name, format, values) {
    const gl = this.gl;
    const [layout, channels] = format === gl.R32F ? [gl.RED, 1] : [gl.RGBA, 4];
    const type = format === gl.RGBA8 ? gl.UNSIGNED_BYTE : gl.FLOAT;
    const texels = values.length / channels;
    const width = Math.max(1, Math.min(texels, gl.getParameter(gl.MAX_TEXTURE_SIZE)));
    const [rows, rest] = [Math.floor(texels / width), texels % width];
    gl.activeTexture(gl.TEXTURE0 + unit);
    gl.deleteTexture(gl.getParameter(gl.TEXTURE_BINDING_2D));
    gl.bindTexture(gl.TEXTURE_2D, gl.createTexture());
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
    gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
    gl.texStorage2D(gl.TEXTURE_2D, 1, format, width, Math.ceil(texels / width) || 1);
    gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, width, rows, layout, type, values);
    if (rest)
      gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, rows, rest, 1, layout, type, values, channels * rows * width);
    if (gl.getError()) throw new Error("it is too large for this device");
    gl.uniform1i(this.uniform(name), unit);
  }

  /**
   * An order is right for one time only, so the two are set together.
   * @type {(order: Uint32Array, time: number) => void}
   */
  setOrder(order, time) {
    this.gl.uniform1f(this.uniform("time"), time);
    this.gl.bufferData(this.gl.ARRAY_BUFFER, order, this.gl.DYNAMIC_DRAW);
    [this.count, this.isSorted] = [order.length, true];
  }

  /**
   * `axes` are the camera's right, down and forward.
   * @type {(settings: Settings, eye: number[], axes: number[][], focal: number) => void}
   */
  draw({ near, background }, eye, axes, focal) {
    const gl = this.gl;
    const { drawingBufferWidth: width, drawingBufferHeight: height } = gl;
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.framebuffer);
    if (this.size !== `${width} ${height}`) {
      this.size = `${width} ${height}`;
      gl.renderbufferStorage(gl.RENDERBUFFER, this.format, width, height);
      gl.framebufferRenderbuffer(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.RENDERBUFFER, this.picture);
      gl.viewport(0, 0, width, height);
    }
    gl.uniformMatrix3fv(this.uniform("cameraFromWorld"), true, axes.flat());
    gl.uniform3fv(this.uniform("eye"), eye);
    gl.uniform2f(this.uniform("size"), width, height);
    gl.uniform1f(this.uniform("focal"), focal);
    gl.uniform1f(this.uniform("near"), near);
    gl.clearColor(...background, 1);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, this.count);
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, null);
    gl.blitFramebuffer(0, 0, width, height, 0, 0, width, height, gl.COLOR_BUFFER_BIT, gl.NEAREST);
  }
}
