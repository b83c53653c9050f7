// Joins the worker, the renderer and the controls. It draws only when something has changed.

const MOST_PIXELS = 2_500_000; // a phone's screen has more than its GPU can fill
const HINT = "Drag to orbit. Scroll or pinch to zoom. Right-drag or use two fingers to pan.";

const textOf = (id) => document.getElementById(id).textContent;
const message = document.getElementById("message");

function fail(cause) {
  message.hidden = false;
  message.textContent = `Cannot show this scene: ${cause}.`;
}

function play() {
  const settings = JSON.parse(textOf("settings"));
  const canvas = document.querySelector("canvas");
  const renderer = new Renderer(canvas);
  const script = new Blob([textOf("worker")], { type: "text/javascript" });
  const worker = new Worker(URL.createObjectURL(script));
  let workerIsBusy = true;
  let sortedFor = "";
  let frameIsDue = false;

  function draw() {
    frameIsDue = false;
    const { clientWidth, clientHeight } = canvas;
    const scale = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / clientWidth / clientHeight));
    const [width, height] = [clientWidth, clientHeight].map((side) => Math.round(side * scale) || 1);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const focal = focalFor(settings.fieldOfView, width, height);
    renderer.draw({ ...settings, eye: orbit.eye, axes: orbit.axes, focal });
    if (clock.playing) update();
  }

  function update() {
    if (!workerIsBusy) clock.tick();
    const request = { forward: orbit.axes[2], time: clock.time };
    if (!workerIsBusy && sortedFor !== JSON.stringify(request)) {
      [workerIsBusy, sortedFor] = [true, JSON.stringify(request)];
      worker.postMessage(request);
    }
    if (!frameIsDue) requestAnimationFrame(draw);
    frameIsDue = true;
  }

  const clock = new Clock(settings.seconds, update);
  const orbit = new Orbit(canvas, settings, () => {
    message.hidden ||= message.textContent === HINT;
    update();
  });
  worker.onerror = (event) => fail(event.message);
  worker.onmessage = ({ data }) => {
    try {
      if (data.failure) throw new Error(data.failure);
      if (data.scene) {
        renderer.load(data.scene);
        message.textContent = HINT;
        setTimeout(() => (message.hidden ||= message.textContent === HINT), 4000);
      } else renderer.setOrder(data.order, data.time);
      workerIsBusy = false;
      // While playing, the next frame asks for the next order, or the worker would never rest.
      if (!(clock.playing && frameIsDue)) update();
    } catch (error) {
      fail(error.message);
    }
  };
  worker.postMessage({ base64: textOf("splats"), rowTexels: renderer.rowTexels });
  addEventListener("resize", update);
  canvas.addEventListener("webglcontextlost", () => fail("the browser took its GPU away; reload"));
}

try {
  play();
} catch (error) {
  fail(error.message);
}
