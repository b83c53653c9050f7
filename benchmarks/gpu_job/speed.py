"""What a step costs: the kernels' alternatives, each stage beside gsplat's, and the trainer."""

from gpu_job.check import require_agreement, trials_for
from gpu_job.choosing import CLEAR_GAIN, LARGEST_LOSS, choose
from gpu_job.part import FAILED, Part
from gpu_job.processes import Failure
from gpu_job.report import table
from gpu_job.sizes import BLENDING, NETWORK, Shape, describe
from gpu_job.train import largest_still, scenes_of

_AN_ITEM = 90  # seconds
_AFTER_BUILDING = 25
_LEAST_LIKENESS = 35  # dB between our picture and gsplat's; below that they do not do the same job


def run(part: Part) -> None:
    sizes = part.sizes
    part.report.add(
        f"Stages are timed by CUDA events, as medians of {sizes.repeats} after {sizes.warm_up} to "
        "warm up, and whole steps by the clock. The scene is synthetic: clumps of very different "
        "density on the ground, an object and a hedge around them, with SH of degree 3."
    )
    part.report.add("#### Alternatives")
    part.report.add(
        "Only kernels that agree with the reference are timed. One replaces the default if it is "
        f"{CLEAR_GAIN:.0%} faster over all sizes, and at none over {LARGEST_LOSS:.0%} slower."
    )
    for name, alternatives, measure in (
        ("blending", BLENDING, _blending),
        ("the network", NETWORK, _network),
    ):
        with part.item(f"choosing for {name}"):
            _choose(part, alternatives, measure)

    part.report.add("#### Stages")
    about = part.report.add("gsplat was not measured.")
    places = {shape: part.report.add() for shape in sizes.timed}
    for shape, place in places.items():
        with part.item(f"the stages at {_size(shape)}"):
            ours = part.call(_AN_ITEM, "stages.measure", shape, *_repeats(part))
            part.report.set(place, _stages(shape, ours, None))

    part.report.add("#### The trainer's step")
    with part.item("the trainer's step"):
        _trainer(part)

    # Last, since an unbuilt gsplat compiles for minutes on every core, and nothing may be timed.
    with part.item("building gsplat"):
        seconds = part.left(sparing=_AFTER_BUILDING)
        if obstacle := part.job.worker.call(seconds, "gsplat_build.build"):
            part.report.set(about, f"gsplat was not measured: {obstacle}.")
            return
        part.report.set(about, _ABOUT_GSPLAT.format(version=part.machine["gsplat"]))
        for shape, place in places.items():
            with part.item(f"gsplat's stages at {_size(shape)}"):
                _beside_gsplat(part, shape, place)


def _repeats(part: Part) -> tuple[int, int]:
    return part.sizes.warm_up, part.sizes.repeats


def _size(shape: Shape) -> str:
    return "{:,} Gaussians, {}×{}".format(*shape)


def _choose(part: Part, alternatives: list[dict], measure) -> None:
    agreeing = []
    for tuning in alternatives:
        with part.item(f"{describe(tuning)}, against the reference"):
            call = "conformance.worst_errors", tuning, trials_for(tuning, part.sizes)
            require_agreement(part.call(_AN_ITEM, *call), part.machine["tolerance"])
            agreeing.append(tuning)
    if not agreeing:
        raise Failure("no alternative agrees with the reference")
    headings, times = measure(part, agreeing)
    named = {describe(tuning): tuning for tuning in alternatives}
    default = describe({name: part.machine["defaults"][name] for name in alternatives[0]})
    best = choose(default, times)
    rows = [
        [
            name + " (default)" * (name == default) + " **(chosen)**" * (name == best),
            *([f"{ms:.3f}" for ms in times[name]] if name in times else [FAILED]),
        ]
        for name in named
    ]
    part.report.add(table(headings, rows))
    if best is not None:
        part.call(_AN_ITEM, "alternatives.keep", named[best])


def _blending(part: Part, tunings: list[dict]) -> tuple[list[str], dict[str, list[float]]]:
    times = {describe(tuning): [] for tuning in tunings}
    for shape in part.sizes.tuned:
        call = "alternatives.blending", shape, tunings, *_repeats(part), part.sizes.rounds
        for tuning, (ms, error) in zip(tunings, part.call(_AN_ITEM, *call), strict=True):
            name = describe(tuning)
            if not error < part.machine["tolerance"]:
                cause = f"it differs from {describe(tunings[0])} by {error:.1e}"
                part.fail(f"{name}, at {_size(shape)}", Failure(cause))
                times.pop(name, None)
            elif name in times:
                times[name].append(ms)
    return ["Blend and its backward pass, ms", *map(_size, part.sizes.tuned)], times


def _network(part: Part, tunings: list[dict]) -> tuple[list[str], dict[str, list[float]]]:
    scene, sizes = largest_still(scenes_of(part)), part.sizes
    count, widths = part.call(_AN_ITEM, "alternatives.real_batch", scene["path"], sizes.field)
    call = "alternatives.network", count, widths, tunings, *_repeats(part), sizes.rounds
    times = {}
    for tuning, (ms, error) in zip(tunings, part.call(_AN_ITEM, *call), strict=True):
        if error < part.machine["tolerance"]:
            times[describe(tuning)] = [ms]
        else:
            cause = f"it differs from {describe(tunings[0])} by {error:.1e}"
            part.fail(f"{describe(tuning)}, on a real batch", Failure(cause))
    batch = f"{count:,} samples, widths {'-'.join(map(str, widths))}, as in training"
    return ["The network and its backward pass, ms", batch], times


_ABOUT_GSPLAT = (
    "gsplat {version} gets the same Gaussians and camera. It has no loss, so both sides use ours "
    "(L1 and SSIM), and its images are transposed for that. Both step only the visible Gaussians, "
    "gsplat with its SelectiveAdam. Its whole step is the fastest of those listed. Neither side "
    "controls density. A ratio above 1 means that impasto is faster."
)


def _beside_gsplat(part: Part, shape: Shape, place: int) -> None:
    theirs = part.call(_AN_ITEM, "gsplat_stages.measure", shape, *_repeats(part))
    # Ours again, so that both are timed on a GPU that is as warm.
    ours = part.call(_AN_ITEM, "stages.measure", shape, *_repeats(part))
    part.report.set(place, _stages(shape, ours, theirs))
    if not theirs["psnr_between"] >= _LEAST_LIKENESS:
        raise Failure(f"the two pictures agree to only {theirs['psnr_between']:.1f} dB")


def _stages(shape: Shape, ours: dict, theirs: dict | None) -> str:
    text = (
        f"{_size(shape)}: {ours['visible']:,} are visible, in {ours['pairs']:,} pairs with tiles. "
        f"A tile's list has a median of {ours['median']:,} and at most {ours['longest']:,}. "
        f"The kernels are tuned to {describe(ours['tuning'])}."
    )
    own = {**ours["stages"], "**Whole step**": ours["whole"]}
    rows = [[stage, f"{ms:.3f}"] for stage, ms in own.items()]
    if theirs is None:
        return f"{text}\n\n{table(('Stage', 'impasto, ms'), rows)}"
    other = {**theirs["stages"], "**Whole step**": min(theirs["whole"].values())}
    for row in rows:
        row += f"{other[row[0]]:.3f}", f"{other[row[0]] / own[row[0]]:.2f}"
    ways = "; ".join(f"{way}, {ms:.3f} ms" for way, ms in theirs["whole"].items())
    return (
        f"{text}\n\n{table(('Stage', 'impasto, ms', 'gsplat, ms', 'Ratio'), rows)}\n\n"
        f"gsplat's whole steps: {ways}. The two pictures agree to {theirs['psnr_between']:.1f} dB."
    )


def _trainer(part: Part) -> None:
    scene, sizes = largest_still(scenes_of(part)), part.sizes
    windows = part.call(2 * _AN_ITEM, "trainer.measure", scene["path"], sizes.trainer, sizes.window)
    options = " ".join(f"--{name.replace('_', '-')} {n}" for name, n in sizes.trainer.items())
    part.report.add(
        f"The real trainer on {scene['name']}, with `{options}`. In each row, {sizes.window} steps "
        "are timed by the clock, and as many more run under torch's profiler. The GPU is idle "
        "when it runs no kernel, copy or fill; the profiler's own work on the host adds to that."
    )
    headings = (
        "From step",
        "Gaussians",
        "Step, ms",
        "Kernels",
        "Copies and fills",
        "Busy, ms",
        "Idle",
    )
    part.report.add(table(headings, map(_window, windows)))


def _window(window: dict) -> list[str]:
    cells = [f"{window['step']:,}", f"{window['gaussians']:,.0f}", f"{window['ms']:.3f}"]
    if (seen := window["activity"]) is None:
        return [*cells, "not measured: the profiler saw no GPU"]
    counts = f"{seen['kernels']:.1f}", f"{seen['copies']:.1f}"
    return [*cells, *counts, f"{seen['busy']:.3f}", f"{seen['idle']:.0%}"]
