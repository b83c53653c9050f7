// A camera that circles a target, under a mouse or fingers.

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [1, 2, 0].map((i) => a[i] * b[(i + 1) % 3] - a[(i + 1) % 3] * b[i]);
const normalised = (a) => a.map((value) => value / Math.hypot(...a));
// Of pairs of a weight and a vector.
const sum = (...terms) => [0, 1, 2].map((i) => terms.reduce((all, [w, v]) => all + w * v[i], 0));

const STEEPEST = 1.55; // radians

// In pixels, as FieldOfView.focal in core/framing.py.
function focalFor({ horizontal, vertical, contain }, width, height) {
  const focals = [width / 2 / Math.tan(horizontal / 2), height / 2 / Math.tan(vertical / 2)];
  return contain ? Math.min(...focals) : Math.max(...focals);
}

class Orbit {
  constructor(element, home, onChange) {
    this.element = element;
    this.home = home;
    this.reset();
    const pointers = new Map();
    const listen = (name, respond) =>
      element.addEventListener(name, (event) => respond(event) !== false && onChange(), {
        passive: false,
      });
    listen("pointerdown", (event) => {
      element.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, [event.clientX, event.clientY]);
    });
    for (const name of ["pointerup", "pointercancel"])
      listen(name, (event) => pointers.delete(event.pointerId));
    listen("pointermove", (event) => {
      const before = pointers.get(event.pointerId);
      if (!before) return false;
      const now = [event.clientX, event.clientY];
      const other = [...pointers.values()].find((place) => place !== before);
      const [x, y] = [0, 1].map((i) => (now[i] - before[i]) / element.clientHeight);
      pointers.set(event.pointerId, now);
      if (other) {
        const gap = (place) => Math.hypot(place[0] - other[0], place[1] - other[1]) + 1;
        this.distance *= gap(before) / gap(now);
        this.pan(x / 2, y / 2);
      } else if (event.buttons > 1 || event.shiftKey) this.pan(x, y);
      else this.turn(Math.PI * x, Math.PI * y);
    });
    listen("wheel", (event) => {
      event.preventDefault();
      this.distance *= Math.exp(event.deltaY * (event.deltaMode ? 0.03 : 0.001));
    });
    listen("dblclick", () => this.reset());
    listen("contextmenu", (event) => event.preventDefault());
  }

  reset() {
    const { eye, target, up } = this.home;
    const sight = sum([1, target], [-1, eye]);
    this.target = target;
    this.distance = Math.hypot(...sight);
    this.right = normalised(cross(sight, up));
    this.elevation = Math.asin(-dot(sight, up) / this.distance);
  }

  turn(across, down) {
    const ahead = cross(this.home.up, this.right);
    this.right = normalised(sum([Math.cos(across), this.right], [-Math.sin(across), ahead]));
    this.elevation = Math.max(-STEEPEST, Math.min(STEEPEST, this.elevation + down));
  }

  // In heights of the picture.
  pan(across, down) {
    const [right, below] = this.axes;
    const { clientWidth, clientHeight } = this.element;
    const height = this.distance / focalFor(this.home.fieldOfView, clientWidth / clientHeight, 1);
    this.target = sum([1, this.target], [-across * height, right], [-down * height, below]);
  }

  get axes() {
    const { up } = this.home;
    const level = cross(up, this.right);
    const forward = sum([Math.cos(this.elevation), level], [-Math.sin(this.elevation), up]);
    return [this.right, cross(forward, this.right), forward];
  }

  get eye() {
    return sum([1, this.target], [-this.distance, this.axes[2]]);
  }
}
