"""Gaussian splats: the model, its files, and how it is trained."""
