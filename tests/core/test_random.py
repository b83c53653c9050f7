import torch
from scipy import stats

from impasto.core.random import normal, random_key, uniform


def test_a_row_draws_the_same_wherever_it_stands():
    ids, key = torch.tensor([5, 2**40 + 5, 0, 99]), random_key(1, 2, "a")
    assert torch.equal(uniform(key, ids, 3)[[3, 1]], uniform(key, ids[[3, 1]], 3))
    assert len(uniform(key, ids, 3).unique()) == 12


def test_draws_have_their_distributions():
    ids, key = torch.arange(20_000), random_key(0, 0, "a")
    assert stats.kstest(uniform(key, ids, 3).flatten(), "uniform").pvalue > 0.01
    assert stats.kstest(normal(key, ids, 3).flatten(), "norm").pvalue > 0.01


def test_seeds_steps_purposes_rows_and_columns_are_unrelated():
    ids = torch.arange(20_000)
    keys = [random_key(*parts) for parts in [(0, 0, "a"), (1, 0, "a"), (0, 1, "a"), (0, 0, "b")]]
    draws = torch.cat([uniform(key, ids, 2) for key in keys] + [uniform(keys[0], ids + 1, 1)], 1)
    assert (draws.T.corrcoef() - torch.eye(9)).abs().max() < 0.03
