"""Resolves a run's Config."""
