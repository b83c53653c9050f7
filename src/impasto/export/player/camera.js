// A level camera that orbits, flies or walks, and never leaves the page's limits.

import { clamp, cross, dot, normalised, sum } from "player/vectors.js";

/** @typedef {{target: number[], yaw: number, pitch: number, distance: number}} Pose */

const STEEPEST = 1.55; // radians
const NEAREST = 0.08; // to the point orbited, of the first view's distance
const GIVE = 0.6; // the factor by which an orbit's distance may change, to pass a limit
const GLIDE = 500; // milliseconds

export class Camera {
  /** @type {"orbit" | "fly" | "walk"} */
  mode = "orbit";
  isFree = false;
  /** @type {{from: Pose, to: Pose, began: number} | undefined} */
  glide;

  /** @param {Settings} settings */
  constructor(settings) {
    const { eye, target, up } = (this.settings = settings);
    this.right = normalised(cross(sum([1, target], [-1, eye]), up));
    this.ahead = cross(up, this.right);
    this.pose = this.home = this.poseOf(eye, target);
  }

  /** @type {(eye: number[], target: number[]) => Pose} */
  poseOf(eye, target) {
    const sight = sum([1, target], [-1, eye]);
    const [across, along] = [dot(sight, this.right), dot(sight, this.ahead)];
    const pitch = Math.atan2(-dot(sight, this.settings.up), Math.hypot(across, along));
    return { target, yaw: Math.atan2(across, along), pitch, distance: Math.hypot(...sight) };
  }

  /** Right, down and forward. */
  axes({ yaw, pitch } = this.pose) {
    const { up } = this.settings;
    const right = sum([Math.cos(yaw), this.right], [-Math.sin(yaw), this.ahead]);
    const forward = sum([Math.cos(pitch), cross(up, right)], [-Math.sin(pitch), up]);
    return [right, cross(forward, right), forward];
  }

  /** The distance nearest to a pose's own that is within the limits, or NaN if there is none. */
  reach(pose = this.pose) {
    const forward = this.axes(pose)[2];
    let [least, most] = [0, Infinity];
    for (const plane of this.settings.limits) {
      const [room, rate] = [plane[3] - dot(plane, pose.target), -dot(plane, forward)];
      if (rate > 0) most = Math.min(most, room / rate);
      else if (room < 0) least = Math.max(least, -room / Math.abs(rate));
    }
    return least <= most * (1 + 1e-6) ? clamp(pose.distance, least, most) : NaN;
  }

  get eye() {
    return sum([1, this.pose.target], [-(this.reach() || this.pose.distance), this.axes()[2]]);
  }

  /**
   * In pixels, as FieldOfView.focal in core/framing.py.
   * @type {(width: number, height: number) => number}
   */
  focal(width, height) {
    const { horizontal, vertical, contain } = this.settings.fieldOfView;
    const focals = [width / 2 / Math.tan(horizontal / 2), height / 2 / Math.tan(vertical / 2)];
    return contain ? Math.min(...focals) : Math.max(...focals);
  }

  /** @param {(share: number) => Partial<Pose>} change Of which as much is made as the limits allow. */
  attempt(change) {
    const start = this.pose;
    const before = Math.abs(Math.log(this.reach() / start.distance));
    for (let share = 1, step = 0.5; step > 0.002; step /= 2) {
      const pose = { ...start, ...change(share) };
      const strain = Math.abs(Math.log(this.reach(pose) / pose.distance));
      const allowed = strain <= Math.max(-Math.log(GIVE), before);
      if (allowed) this.pose = pose;
      if (allowed && share === 1) return;
      share += allowed ? step : -step;
    }
  }

  /** @type {(eye: number[], turned?: Partial<Pose>) => void} It slides along any limit. */
  standAt(eye, turned) {
    for (let round = 0; round < 20; round++)
      for (const plane of this.settings.limits) {
        const room = plane[3] - dot(plane, eye) - 1e-4 * this.home.distance;
        if (room < 0) eye = sum([1, eye], [room, plane]);
      }
    const pose = { ...this.pose, distance: this.reach() || this.pose.distance, ...turned };
    this.pose = { ...pose, target: sum([1, eye], [pose.distance, this.axes(pose)[2]]) };
  }

  /** @type {(across: number, down: number) => void} In radians. */
  turn(across, down) {
    const { yaw, pitch } = this.pose;
    const tilted = (share = 1) => clamp(pitch + share * down, -STEEPEST, STEEPEST);
    if (this.mode !== "orbit") return this.standAt(this.eye, { yaw: yaw + across, pitch: tilted() });
    this.attempt((share) => ({ yaw: yaw + share * across }));
    const distance = this.reach();
    // Tilting stops at the ground, where going round may come closer to pass a wall.
    this.attempt((share) => {
      const pose = { ...this.pose, pitch: tilted(share) };
      return down < 0 && this.reach(pose) < 0.98 * distance ? { distance: NaN } : pose;
    });
  }

  /** @type {(right: number, up: number, ahead: number) => void} In first views' distances. */
  move(right, up, ahead) {
    const [across, , forward] = this.axes();
    const { up: sky, tour } = this.settings;
    const [walks, pace] = [this.mode === "walk", this.home.distance];
    const way = walks ? cross(sky, across) : forward;
    let eye = sum([1, this.eye], [right * pace, across], [ahead * pace, way]);
    let rise = up * pace;
    if (walks) {
      // It comes, step by step, to the height of the nearest poses of the tour.
      let [total, weights] = [0, 0];
      for (const pose of tour.poses) {
        const offset = sum([1, pose], [-1, eye]);
        const weight = (1e-4 + dot(offset, offset) / pace ** 2) ** -2;
        [total, weights] = [total + weight * dot(offset, sky), weights + weight];
      }
      rise = (total / weights) * Math.min(1, 5 * Math.hypot(right, ahead));
    }
    eye = sum([1, eye], [rise, sky]);
    this.standAt(eye);
  }

  /** @type {(across: number, down: number) => void} By the scene's slopes in the picture. */
  pan(across, down) {
    const [right, below] = this.axes();
    const distance = this.reach() || this.pose.distance;
    const shift = sum([-across * distance, right], [-down * distance, below]);
    if (this.mode === "walk") this.move(dot(shift, right) / this.home.distance, 0, down);
    else this.standAt(sum([1, this.eye], [1, shift]));
  }

  /** @param {number} factor By which the scene grows. */
  zoom(factor) {
    if (this.mode !== "orbit") return this.move(0, 0, Math.log(factor) / 2);
    const distance = Math.max(NEAREST * this.home.distance, this.reach() / factor);
    this.pose = { ...this.pose, distance: this.reach({ ...this.pose, distance }) || this.pose.distance };
  }

  /** @param {number[]} point To orbit from now on, or to go towards. */
  focus(point) {
    const [from, eye] = [this.pose, this.eye];
    this.pose = this.poseOf(eye, point);
    // The sky is too far off to orbit.
    this.standAt(eye, { distance: Math.min(this.pose.distance, 3 * this.home.distance) });
    if (this.mode === "orbit") this.zoom(1.6);
    else this.move(0, 0, (0.5 * this.pose.distance) / this.home.distance);
    const to = this.pose;
    this.pose = from;
    this.glideTo(to);
  }

  /** @param {Pose} to */
  glideTo(to) {
    const calm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    const from = { ...this.pose, distance: this.reach() || this.pose.distance };
    from.yaw += 2 * Math.PI * Math.round((to.yaw - from.yaw) / (2 * Math.PI));
    this.glide = { from, to, began: calm ? -Infinity : performance.now() };
  }

  /** Carries on any glide. */
  tick() {
    if (!this.glide) return;
    const { from, to, began } = this.glide;
    const time = Math.min(1, (performance.now() - began) / GLIDE);
    const share = time * time * (3 - 2 * time);
    const [start, end] = [from, to].map((p) => sum([1, p.target], [-p.distance, this.axes(p)[2]]));
    /** @param {"yaw" | "pitch" | "distance"} name */
    const mix = (name) => from[name] + share * (to[name] - from[name]);
    const turned = { yaw: mix("yaw"), pitch: mix("pitch"), distance: mix("distance") };
    this.standAt(sum([1 - share, start], [share, end]), turned);
    if (time === 1) [this.pose, this.glide] = [to, undefined];
  }

  /** @param {number} share Of the way through the tour. */
  follow(share) {
    const pose = along(this.settings.tour.poses, share);
    this.pose = this.poseOf(pose, sum([1, pose], [this.home.distance, normalised(pose.slice(3))]));
  }

  /** @param {number} time At which to keep it near the camera that filmed, as FilmedRoute.holding does. */
  hold(time) {
    const { filmed } = this.settings;
    if (!filmed || this.isFree) return;
    const pose = along(filmed.poses, time);
    const eye = within(this.eye, pose, filmed.reach);
    const sight = within(this.axes()[2], normalised(pose.slice(3)), filmed.angle);
    const distance = this.reach() || this.pose.distance;
    this.pose = this.poseOf(eye, sum([1, eye], [distance, normalised(sight)]));
  }
}

/** @type {(poses: number[][], share: number) => number[]} By a Catmull-Rom spline. */
function along(poses, share) {
  const place = share * (poses.length - 1);
  const [first, t] = [Math.floor(place), place % 1];
  const [a, b, c, d] = [-1, 0, 1, 2].map((i) => poses[clamp(first + i, 0, poses.length - 1)]);
  return b.map((_, i) => {
    const cubic = 3 * (b[i] - c[i]) + d[i] - a[i];
    const square = 2 * a[i] - 5 * b[i] + 4 * c[i] - d[i];
    return b[i] + (t * (c[i] - a[i] + t * (square + t * cubic))) / 2;
  });
}

/** @type {(point: number[], centre: number[], radius: number) => number[]} */
function within(point, centre, radius) {
  const offset = sum([1, point], [-1, centre]);
  return sum([1, centre], [radius / Math.max(radius, Math.hypot(...offset)), offset]);
}
