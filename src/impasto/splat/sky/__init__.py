"""Sky and far land, as a distant shell of plain Gaussians."""
