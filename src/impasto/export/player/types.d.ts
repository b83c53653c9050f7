/** What export/page.py writes into the page. */
interface Settings {
  eye: number[];
  target: number[];
  up: number[];
  fieldOfView: { horizontal: number; vertical: number; contain: boolean };
  near: number;
  background: [number, number, number];
  /** How long a moving scene plays for. */
  seconds: number | null;
  /** Planes [a, b, c, d]. The camera keeps to where (a, b, c) · eye ≤ d for them all. */
  limits: number[][];
  /** Each pose is an eye, and then a direction. */
  tour: { seconds: number; poses: number[][] };
  /** Where the one camera that filmed it was, at even times, and how far to stray from that. */
  filmed: { reach: number; angle: number; poses: number[][] } | null;
  /** The length of each element of base64, by which one that is not all there is known. */
  lengths: number[];
}

interface Scene {
  count: number;
  antialiased: boolean;
  /** 16 for each: mean and opacity; scales and life; xyzw; constant SH and palette entry. */
  shapes: Float32Array;
  /** How many SH vary with direction. */
  varying: number;
  /** For each entry's each coefficient, three indices into the codebook, and a spare byte. */
  palette: Uint8Array;
  codebook: Float32Array;
  /** Four for each, if they move: its velocity, and the time of its peak. */
  motions?: Float32Array;
  /** The time up to which it is whole, if more is to come. */
  until?: number;
}
