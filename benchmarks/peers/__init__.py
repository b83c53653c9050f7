"""Runs the programs that impasto is measured against."""
