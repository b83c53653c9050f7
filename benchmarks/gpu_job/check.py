"""Whether the kernels are right on this GPU. Nothing here is timed, so it all runs side by side."""

import re
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from gpu_job.part import FAILED, SHARING, Part, side_by_side
from gpu_job.processes import Failure, OutOfTime, Worker
from gpu_job.report import table
from gpu_job.sanitizer import TOOLS, sanitise
from gpu_job.sizes import BLENDING, NETWORK, Sizes, describe

ROOT = Path(__file__).parents[2]
_LONGEST, _A_TUNING = 330, 120  # seconds
_PENDING = "not finished"


def trials_for(tuning: dict, sizes: Sizes) -> list[dict]:
    """Fields of the self-check's Trial, for one that reaches what this tuning changes."""
    return [_trial(sizes.small_trial if tuning in NETWORK else sizes.crowded_trial, 3, tuning)]


def _trial(shape: tuple[int, int, int], degree: int, tuning: dict) -> dict:
    fields = dict(zip(("count", "width", "height"), shape, strict=True))
    # The reference's curvature holds a copy of every splat for each pixel.
    every_kernel = shape[0] < 800 and tuning not in BLENDING
    settings = {"sh_degree": degree, "antialiased": degree % 2 == 0, "seed": degree}
    return {**fields, **settings, "curvature": every_kernel}


def require_agreement(errors: dict[str, float], tolerance: float) -> None:
    if wrong := [name for name, error in errors.items() if not error < tolerance]:
        raise Failure(f"{', '.join(wrong)} differ from the reference by over {tolerance}")


def run(part: Part) -> None:
    part.job.worker.close()
    checks = {
        "`impasto doctor`": _doctor,
        "The conformance suite, under three tunings": _suite,
        **{f"compute-sanitizer's {tool}": partial(_sanitiser, tool) for tool in TOOLS},
        "Building gsplat, for the other parts": _build_gsplat,
    }
    verdicts = dict.fromkeys(checks, _PENDING)
    place = part.report.add(table(("Check", "Result"), verdicts.items()))

    def attempt(name: str) -> None:
        verdict = FAILED
        with part.item(name):
            verdict = checks[name](part)
        verdicts[name] = verdict
        part.report.set(place, table(("Check", "Result"), verdicts.items()))

    *ours, gsplat = (partial(attempt, name) for name in checks)
    side_by_side([gsplat, partial(side_by_side, [partial(_differences, part), *ours])], 2)


def _differences(part: Part) -> None:
    sizes, tolerance = part.sizes, part.machine["tolerance"]
    trials = [_trial(shape, degree, {}) for shape in sizes.trials for degree in sizes.degrees]
    part.report.add(
        "Each kernel is compared with the plain-torch reference on random scenes. An error is "
        "‖ours − reference‖ / ‖reference‖ of a result's worst array, and must be below "
        f"{tolerance}."
    )
    by_kernel, by_tuning, rows = part.report.add(), part.report.add(), []
    with closing(Worker({**part.job.environment, **SHARING})) as worker:
        with part.item("the default kernels against the reference"):
            errors = worker.call(part.left(_LONGEST), "conformance.worst_errors", {}, trials)
            headings = "Kernel, as tuned by default", f"Worst error in {len(trials)} scenes"
            cells = [(f"`{name}`", f"{error:.1e}") for name, error in errors.items()]
            part.report.set(by_kernel, table(headings, cells))
            require_agreement(errors, tolerance)
        for tuning in BLENDING + NETWORK:
            rows.append([describe(tuning), FAILED])
            with part.item(f"{describe(tuning)}, against the reference"):
                call = "conformance.worst_errors", tuning, trials_for(tuning, sizes)
                errors = worker.call(part.left(_A_TUNING), *call)
                require_agreement(errors, tolerance)
                worst = max(errors, key=errors.get)
                rows[-1][1:] = f"{errors[worst]:.1e}", f"`{worst}`"
            part.report.set(by_tuning, table(("Tuning", "Worst error", "In"), rows))


def _doctor(part: Part) -> str:
    part.run([sys.executable, "-m", "impasto", "doctor"], part.left(_A_TUNING), SHARING)
    return "passed"


def _suite(part: Part) -> str:
    tests = ROOT / "tests" / "ops" / "conformance"
    if not part.machine["pytest"]:
        return "not run: pytest is not installed"
    if not tests.exists():
        return "not run: the tests are not here"
    # The tests' own conftest.py needs a browser and the emulator.
    plugins = "--noconftest", "-p", "gpu_job.device.suite", "-p", "no:cacheprovider"
    flags = "-q", "--tb=line", *plugins, "-k", part.sizes.suite
    variables = {**SHARING, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    log = part.run([sys.executable, "-m", "pytest", *flags, tests], part.left(_LONGEST), variables)
    return re.findall(r"\d+ passed(?:, \d+ skipped)?", log)[-1]


def _sanitiser(tool: str, part: Part) -> str:
    cases = [(tuning, trials_for(tuning, part.sizes)) for tuning in BLENDING + NETWORK]
    environment = {**part.job.environment, **SHARING}
    return sanitise(tool, environment, part.left(_LONGEST), "conformance.run_kernels", cases)


def _build_gsplat(part: Part) -> str:
    with closing(Worker(part.job.environment)) as worker:
        try:
            obstacle = worker.call(part.left(), "gsplat_build.build")
        except OutOfTime:
            return "not finished in time; the speed part will try again"
    return f"not run: {obstacle}" if obstacle else "built"
