"""Learned corrections to each photo."""
