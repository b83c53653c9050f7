"""impasto: Gaussian splats from photos, fast on an ordinary CPU."""
