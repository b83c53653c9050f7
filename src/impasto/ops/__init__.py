"""The kernel interface, its reference, the choice of backend, and autograd wrappers."""
