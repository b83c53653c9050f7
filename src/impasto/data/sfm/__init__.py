"""Structure from motion, in a child process that imports no torch: see `__main__`."""
