"""Captures: pose readers, the image cache and the demo scene."""
