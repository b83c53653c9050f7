"""One model that serves any fraction of its Gaussians, after FlexGS (Liu et al., 2025)."""
