"""CUDA kernels, shipped as source and compiled by NVRTC at first use."""
