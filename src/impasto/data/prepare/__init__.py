"""From raw photos or a video to a COLMAP project."""
