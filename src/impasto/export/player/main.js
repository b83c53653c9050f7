// Joins the scene, the sorter, the renderer and the controls. It draws only when something changes.

import { Camera } from "player/camera.js";
import { Controls, element } from "player/controls.js";
import { Input } from "player/input.js";
import { scenes } from "player/loading.js";
import { distanceAlong } from "player/picking.js";
import { Renderer } from "player/renderer.js";
import { normalised, sum } from "player/vectors.js";

let failed = false;
const MOST_PIXELS = 2_500_000; // a phone's screen has more than its GPU can fill

/** @param {string} text None hides it. */
function say(text) {
  Object.assign(element("message"), { textContent: text, hidden: !text });
}

/** @param {unknown} error */
function fail(error) {
  failed = true;
  say(`Cannot show this scene: ${error instanceof Error ? error.message : error}.`);
}

/** @type {(sorter: Worker, scene: Scene) => void} */
function tell(sorter, { count, shapes, motions }) {
  const places = new Float32Array(4 * count);
  for (let i = 0; i < places.length; i++) places[i] = shapes[16 * (i >> 2) + [0, 1, 2, 7][i & 3]];
  sorter.postMessage({ places, motions }, [places.buffer]);
}

async function play() {
  /** @type {Settings} */
  const settings = JSON.parse(element("settings").textContent ?? "");
  const canvas = /** @type {HTMLCanvasElement} */ (element("scene"));
  const arriving = scenes(settings);
  let scene = /** @type {Scene} */ ((await arriving.next()).value);
  const script = new Blob([element("sorter").textContent ?? ""], { type: "text/javascript" });
  const [sorter, camera] = [new Worker(URL.createObjectURL(script)), new Camera(settings)];
  sorter.onerror = (event) => fail(event.message);
  tell(sorter, scene);
  /** @type {Renderer | undefined} */
  let renderer = new Renderer(canvas, scene);
  let [sorterIsBusy, sortedFor, frameIsDue] = [false, "", false];

  function draw() {
    frameIsDue = false;
    const { clock, tour } = controls;
    for (const part of [input, camera, tour]) part.tick();
    if (tour.playing) camera.follow(tour.time);
    if (!sorterIsBusy) clock.tick(scene.until);
    if (!tour.playing) camera.hold(clock.time);
    const request = { forward: camera.axes()[2], time: clock.time };
    if (!sorterIsBusy && sortedFor !== JSON.stringify(request)) {
      [sorterIsBusy, sortedFor] = [true, JSON.stringify(request)];
      sorter.postMessage(request);
    }
    controls.show();
    if (!renderer?.isSorted) return;
    const { clientWidth, clientHeight } = canvas;
    const scale = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / clientWidth / clientHeight));
    const [width, height] = [clientWidth, clientHeight].map((side) => Math.round(side * scale) || 1);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    renderer.draw(settings, camera.eye, camera.axes(), camera.focal(width, height));
    if (document.body.className !== "ready" && !failed) say("");
    document.body.className = "ready";
    if (clock.playing || tour.playing || camera.glide || input.held.size) update();
  }

  function update() {
    if (!frameIsDue) requestAnimationFrame(draw);
    frameIsDue = true;
  }

  /** @type {(across: number, down: number) => void} */
  function focus(across, down) {
    const [right, below, forward] = camera.axes();
    const ray = normalised(sum([across, right], [down, below], [1, forward]));
    const distance = distanceAlong(scene, camera.eye, ray, controls.clock.time);
    controls.interrupt();
    if (distance) camera.focus(sum([1, camera.eye], [distance, ray]));
    update();
  }

  const controls = new Controls(settings, camera, update);
  const input = new Input(canvas, camera, () => (controls.interrupt(), update()), focus);
  sorter.onmessage = ({ data }) => {
    renderer?.setOrder(data.order, data.time);
    sorterIsBusy = false;
    update();
  };
  canvas.addEventListener("webglcontextlost", (event) => {
    event.preventDefault(); // or the browser would not give it back
    renderer = undefined;
    document.body.className = "";
    say("Waiting for the browser to give back its graphics.");
  });
  canvas.addEventListener("webglcontextrestored", () => {
    try {
      [renderer, sortedFor] = [new Renderer(canvas, scene), ""];
      update();
    } catch (error) {
      fail(error);
    }
  });
  addEventListener("resize", update);
  update();
  // Rows are only ever added, so an order that is on its way stays good.
  for await (scene of arriving) {
    renderer?.load(scene);
    tell(sorter, scene);
    sortedFor = "";
    update();
  }
}

play().catch(fail);
