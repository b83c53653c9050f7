"""The stand-in for a GPU, and for a machine that has one."""
