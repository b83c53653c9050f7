"""How large the job is, and which of the kernels' alternatives it tries."""

from dataclasses import dataclass

# Fields of impasto.cuda.tuning.Tuning. The first of each is the plainest.
BLENDING = [{"segment": segment} for segment in (0, 128, 256, 512)]
NETWORK = [{"fused_mlp": False}, {"fused_mlp": True}]

Shape = tuple[int, int, int]  # Gaussians, width and height


def describe(tuning: dict) -> str:
    words = {
        "segment": lambda entries: f"segments of {entries}" if entries else "whole lists",
        "fused_mlp": lambda on: "fused network" if on else "cuBLAS",
    }
    return ", ".join(words[name](value) for name, value in tuning.items())


@dataclass(frozen=True)
class Sizes:
    trials: tuple[Shape, ...]  # against the reference, at each SH degree
    degrees: tuple[int, ...]
    small_trial: Shape  # for each network, and under compute-sanitizer
    crowded_trial: Shape  # its tiles' lists are longer than the longest segment
    suite: str  # chooses among the conformance tests, as pytest's -k does

    demos: tuple[tuple[str, int, int], ...]  # a name, its views or moments, and their width
    default_run: tuple[str, ...]
    long_run: tuple[str, ...]
    splat_run: tuple[str, ...]
    field_run: tuple[str, ...]

    tuned: tuple[Shape, ...]
    timed: tuple[Shape, ...]
    warm_up: int
    repeats: int
    rounds: int  # of the alternatives in turn, so that a drifting clock favours none
    trainer: dict  # fields of TrainOptions
    window: int  # of the trainer's steps
    field: dict  # likewise, of a run that is long enough for its batches to settle


_TIMED = (1_000_000, 1920, 1080), (3_000_000, 1920, 1080)
FULL = Sizes(
    trials=((1, 16, 16), (65, 33, 17), (700, 70, 45), (3000, 97, 64)),
    degrees=(0, 1, 2, 3),
    small_trial=(400, 53, 37),
    crowded_trial=(3000, 40, 28),
    suite="",
    demos=(("still", 64, 400), ("large", 32, 960), ("moving", 12, 320)),
    default_run=(),
    long_run=("--steps", "30000"),
    splat_run=("--steps", "3000"),
    field_run=("--steps", "500"),
    tuned=((100_000, 800, 600), *_TIMED),
    timed=_TIMED,
    warm_up=3,
    repeats=30,
    rounds=3,
    trainer={"steps": 3000, "max_gaussians": 1_000_000},
    window=50,
    field={"steps": 200},
)

_TINY = "--max-gaussians", "100", "--resolution", "16"
QUICK = Sizes(
    trials=((65, 33, 17),),
    degrees=(3,),
    small_trial=(20, 16, 16),
    crowded_trial=(900, 12, 8),
    suite="test_adam and tuned",
    demos=(("still", 9, 32), ("moving", 2, 32)),
    default_run=("--steps", "4", *_TINY),
    long_run=("--steps", "8", *_TINY),
    splat_run=("--steps", "6", *_TINY),
    field_run=("--steps", "2", "--hash-bits", "8", "--resolution", "16"),
    tuned=((300, 32, 24),),
    timed=((300, 32, 24),),
    warm_up=1,
    repeats=1,
    rounds=1,
    trainer={"steps": 16, "max_gaussians": 100, "resolution": 16},
    window=1,
    field={"steps": 2, "hash_bits": 8, "resolution": 16},
)
