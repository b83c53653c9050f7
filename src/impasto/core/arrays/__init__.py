"""The layouts of the arrays that each family of kernels takes and gives."""
