"""The Gaussians that a new run starts with."""
