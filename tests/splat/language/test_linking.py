import pytest
import torch

from impasto.splat.language.linking import MaskObservation, links, wholes_of

APART, TOGETHER = [0, 0, 1, 1, 2, 2, 3, 3], [0] * 6 + [1] * 2  # three pieces, and another thing


@pytest.mark.parametrize(
    ("views", "wanted"),
    [
        ([APART, TOGETHER, TOGETHER], [4, 4, 4, 3, 4, 5, 6, 7]),
        ([APART, APART, TOGETHER], list(range(10))),
        ([APART, TOGETHER], list(range(6))),
    ],
    ids=["most see one", "most see two", "one against one"],
)
def test_a_piece_joins_the_whole_that_most_views_see(views, wanted):
    observations = [
        MaskObservation(torch.arange(8), torch.ones(8), torch.tensor([v])) for v in views
    ]
    counts = [max(view) + 1 for view in views]
    support = links(observations, counts, 0, 8).sum(dim=1)
    assert wholes_of(observations, counts, 0, support, 8).tolist() == wanted
