"""Leaves out what only some photos show: passers-by, cars and the photographer's shadow."""
