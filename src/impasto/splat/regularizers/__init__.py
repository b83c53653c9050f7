"""Penalties on the Gaussians themselves."""
