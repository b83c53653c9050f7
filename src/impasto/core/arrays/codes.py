"""Sparse codes: a feature for each row, as a few weighted atoms of a dictionary D [K, F].

A pixel's feature is A·D, where A [K] blends the codes. Its products and its length follow from A
and small matrices, so that no image of features is ever built.
"""

from typing import NamedTuple

from torch import Tensor

CODE_WIDTH = 4
MOST_ATOMS = 512
LEAST_SQUARE = 1e-12  # of a feature's length; where nothing is drawn, every cosine is zero


class Codes(NamedTuple):
    indices: Tensor  # int16 [N, W]
    weights: Tensor  # [N, W]

    def of_rows(self, rows: Tensor) -> "Codes":
        return Codes(self.indices.index_select(0, rows), self.weights.index_select(0, rows))


class CosineQuery(NamedTuple):
    """Of features with Q unit vectors."""

    gram: Tensor  # [K, K]: D·Dᵀ
    products: Tensor  # [K, Q]: D times each vector

    def cosines(self, coefficients: Tensor) -> Tensor:
        """From [K, ...] to [Q, ...]."""
        flat = coefficients.flatten(1)
        cosines = self.products.T @ flat / lengths_of(flat, self.gram)
        return cosines.view(len(cosines), *coefficients.shape[1:])


def lengths_of(coefficients: Tensor, gram: Tensor) -> Tensor:
    """[P], of the features of coefficients [K, P]."""
    return (coefficients * (gram @ coefficients)).sum(dim=0).clamp(min=LEAST_SQUARE).sqrt()
