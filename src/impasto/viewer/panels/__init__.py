"""The viewer's panels, one to a file."""
