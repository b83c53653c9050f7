"""Splat files. `table` has them all; each other module knows one format."""
