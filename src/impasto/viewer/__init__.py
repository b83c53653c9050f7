"""The browser viewer, on viser. All its work is done on the thread that owns the scene."""
