"""Strategies, or density control: where Gaussians are added, and which are removed."""
