"""The parts of benchmarks/gpu.py.

A CUDA error spoils its whole process, and a hung kernel never returns. So the job's own process
only keeps time and writes the report, and the modules in `device` run in workers that it can end.
"""
