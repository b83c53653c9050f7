"""Finds clumps of Gaussians that touch nothing else."""

import numpy as np
import scipy
import torch
from torch import Tensor

from impasto.core.gaussians import Gaussians

NEIGHBOURS = 8
REACH = 2.0  # standard deviations


def cluster_sizes(gaussians: Gaussians) -> Tensor:
    """For each Gaussian, how many are in its clump. The largest clump counts as infinite.

    Two neighbours are joined if they overlap, or if they are no further apart than is usual around
    both. Neither rule has a length in it, so a sparse background holds together as a dense subject
    does.
    """
    means = np.nan_to_num(gaussians.means.double().numpy(force=True))
    count = len(means)
    if count <= NEIGHBOURS:
        return torch.full((count,), torch.inf, device=gaussians.means.device)
    tree = scipy.spatial.KDTree(means, balanced_tree=False)
    gaps, others = tree.query(means, NEIGHBOURS + 1, workers=torch.get_num_threads())
    radii = REACH * gaussians.log_scales.amax(dim=1).exp().numpy(force=True)
    joined = gaps <= np.maximum(radii[:, None] + radii[others], 2 * gaps[others, -1])
    links = np.nonzero(joined)[0], others[joined]
    graph = scipy.sparse.coo_array((np.ones(len(links[0]), bool), links), shape=(count, count))
    clumps = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    sizes = np.bincount(clumps).astype(np.float32)
    sizes[sizes.argmax()] = np.inf
    return torch.from_numpy(sizes[clumps]).to(gaussians.means.device)
