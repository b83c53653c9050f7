"""Launches and joins workers, and keeps them in step."""
