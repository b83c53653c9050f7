"""Decoding, converting and caching photos."""
