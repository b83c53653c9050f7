"""LangSplatV2 (Li et al., 2025): a sparse code on each Gaussian says what it is part of."""
