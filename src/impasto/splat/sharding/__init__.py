"""Grendel (Zhao et al., 2024): each rank owns some Gaussians, and blends some pixel rows."""
