// The buttons, the help and the slider.

import { Clock } from "player/clock.js";

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const MODES = /** @type {const} */ (["orbit", "fly", "walk"]);
const HELP = {
  mouse: {
    orbit: "Drag to orbit. Scroll to zoom. Right-drag to pan. Double-click to focus. Arrow keys turn.",
    fly: "Drag to look around. W, A, S and D move, and E and Q go up and down. Double-click to go there.",
    walk: "Drag to look around. W, A, S and D walk, as the arrow keys do. Double-click to go there.",
  },
  touch: {
    orbit: "Drag to orbit. Pinch to zoom. Use two fingers to pan. Double-tap to focus.",
    fly: "Drag to look around. Pinch to fly. Use two fingers to slide. Double-tap to go there.",
    walk: "Drag to look around. Pinch to walk. Double-tap to go there.",
  },
};
const SHORTCUTS = { h: "home", Home: "home", 1: "orbit", 2: "fly", 3: "walk", t: "tour", f: "free", "?": "ask" };

export class Controls {
  /**
   * @param {Settings} settings
   * @param {import("player/camera.js").Camera} camera
   * @param {() => void} onChange
   */
  constructor(settings, camera, onChange) {
    this.camera = camera;
    this.tour = new Clock(settings.tour.seconds);
    this.clock = new Clock(settings.seconds ?? 1);
    this.slider = /** @type {HTMLInputElement} */ (element("time"));
    const { tour, clock } = this;
    /** @type {(id: string, respond: () => void) => void} */
    const onClick = (id, respond) =>
      element(id).addEventListener("click", () => (respond(), onChange()));

    onClick("home", () => (tour.play(false), camera.glideTo(camera.home)));
    for (const mode of MODES)
      onClick(mode, () => {
        camera.mode = mode;
        tour.play(false);
        element("help").hidden = false;
      });
    onClick("tour", () => {
      const playing = !tour.playing;
      this.interrupt();
      tour.play(playing);
    });
    onClick("free", () => (camera.isFree = !camera.isFree));
    onClick("ask", () => (element("help").hidden = !element("help").hidden));
    onClick("play", () => clock.play(!clock.playing));
    this.slider.addEventListener("input", () => {
      clock.play(false);
      clock.time = this.slider.valueAsNumber;
      onChange();
    });
    addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
      // Space presses a button that has the focus, by itself.
      if (event.key === " " && !(event.target instanceof HTMLButtonElement))
        element(settings.seconds ? "play" : "tour").click();
      const key = event.key.length > 1 ? event.key : event.key.toLowerCase();
      const onSlider = event.target === this.slider && key === "Home";
      const id = Object.entries(SHORTCUTS).find(([known]) => known === key)?.[1];
      if (id && !onSlider) element(id).click();
    });
    element("free").hidden = !settings.filmed;
    element("clock").hidden = !settings.seconds;
    clock.play(!!settings.seconds && !matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  /** The user has taken the camera. */
  interrupt() {
    this.tour.play(false);
    this.camera.glide = undefined;
    element("help").hidden = true;
  }

  show() {
    const { camera, clock, tour } = this;
    const help = HELP[matchMedia("(pointer: coarse)").matches ? "touch" : "mouse"][camera.mode];
    const [now, end] = [clock.time * clock.seconds, clock.seconds].map((time) => time.toFixed(1));
    const texts = { help, play: clock.playing ? "Pause" : "Play", seconds: `${now} / ${end} s` };
    for (const [id, text] of Object.entries(texts))
      if (element(id).textContent !== text) element(id).textContent = text;
    for (const mode of MODES) element(mode).setAttribute("aria-pressed", `${camera.mode === mode}`);
    element("tour").setAttribute("aria-pressed", `${tour.playing}`);
    element("free").setAttribute("aria-pressed", `${camera.isFree}`);
    this.slider.valueAsNumber = clock.time;
  }
}
