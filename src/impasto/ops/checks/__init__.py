"""Compares one backend's kernels with another's."""
