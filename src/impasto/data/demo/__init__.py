"""The built-in capture: a still life that impasto ray-traces itself."""
