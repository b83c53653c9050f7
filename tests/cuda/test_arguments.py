import pytest
import torch

from impasto.cuda.arguments import pack
from impasto.cuda.sources import programs, signatures

CPU = torch.device("cpu")
GOOD = {"splats": torch.zeros(4, 10), "count": 4, "width": 8, "top": 0, "bottom": 8}
GOOD |= {"order": None, "counts": None}


def test_every_kernel_in_the_sources_has_a_signature():
    assert len(signatures()) == sum(text.count("IMPASTO_KERNEL") for text in programs().values())
    assert [parameter.name for parameter in signatures()["count_tiles"].parameters] == list(GOOD)


def test_values_are_packed_as_their_parameters_types():
    packed = pack(signatures()["count_tiles"], list((GOOD | {"count": 2**40}).values()), CPU)
    assert [value.value for value in packed] == [
        GOOD["splats"].data_ptr(),
        2**40,
        8,
        0,
        8,
        None,
        None,
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"splats": torch.zeros(4, 10).double()}, "splats must be a tensor of torch.float32"),
        ({"splats": 1234}, "splats must be a tensor"),
        ({"splats": torch.zeros(10, 4).T}, "splats must be in one contiguous block"),
        ({"splats": torch.zeros(4, 10, device="meta")}, "splats must be on cpu, not on meta"),
        ({"width": 2**31}, "width must be an integer of 32 bits"),
        ({"count": 4.0}, "count must be an integer of 64 bits"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=f"count_tiles: {message}"):
        pack(signatures()["count_tiles"], list((GOOD | changes).values()), CPU)


def test_a_missing_argument_is_refused():
    with pytest.raises(TypeError, match="takes 7 arguments, not 5"):
        pack(signatures()["count_tiles"], list(GOOD.values())[:5], CPU)
