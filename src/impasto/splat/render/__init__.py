"""The renderer: project, bin and blend, in one process or across many."""
