"""Choosing which Gaussians of a trained scene to keep."""
