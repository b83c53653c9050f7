"""C++ vector kernels, built once for each instruction set."""
