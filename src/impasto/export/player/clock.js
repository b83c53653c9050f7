// The play button and the slider of a moving scene. `time` runs from 0 to 1, and round again.

class Clock {
  constructor(seconds, onChange) {
    [this.seconds, this.time, this.playing] = [seconds, 0, false];
    if (!seconds) return;
    const bar = document.getElementById("clock");
    [this.button, this.slider] = bar.children;
    bar.hidden = false;
    this.button.onclick = () => {
      this.setPlaying(!this.playing);
      onChange();
    };
    this.slider.oninput = () => {
      this.setPlaying(false);
      this.time = this.slider.valueAsNumber;
      onChange();
    };
    this.setPlaying(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  }

  setPlaying(playing) {
    [this.playing, this.ticked] = [playing, undefined];
    this.button.textContent = playing ? "Pause" : "Play";
  }

  // It follows the wall clock, so a slow device skips frames and keeps the pace.
  tick() {
    if (!this.playing) return;
    const now = performance.now();
    this.time = (this.time + (now - (this.ticked ?? now)) / 1000 / this.seconds) % 1;
    [this.ticked, this.slider.valueAsNumber] = [now, this.time];
  }
}
