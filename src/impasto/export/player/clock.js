// A time that runs from 0 to 1, and round again.

export class Clock {
  time = 0;
  playing = false;
  /** @type {number | undefined} */
  ticked;

  /** @param {number} seconds */
  constructor(seconds) {
    this.seconds = seconds;
  }

  /** @param {boolean} playing */
  play(playing) {
    [this.playing, this.ticked] = [playing, undefined];
  }

  /**
   * It follows the wall clock, so a slow device skips frames and keeps the pace.
   * @param {number} [until] Where it waits, while the rest is loading.
   */
  tick(until = Infinity) {
    this.time = Math.min(this.time, until);
    if (!this.playing) return;
    const now = performance.now();
    this.time = Math.min(until, this.time + (now - (this.ticked ?? now)) / 1000 / this.seconds) % 1;
    this.ticked = now;
  }
}
