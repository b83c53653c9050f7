"""Gaussians that lower the loss from where no surface is."""
