"""The benchmarks run, at tiny sizes. Nothing here looks at a time."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
BUDGET = "15"  # seconds; one that loading uses up on a busy machine would be refused
pytestmark = pytest.mark.exhaustive


def test_the_cpu_benchmark_reports_quality_and_every_stage(capture):
    flags = ["--budgets", BUDGET, "--steps", "20", "--gaussians", "500"]
    printed = subprocess.check_output([sys.executable, BENCHMARKS / "splat.py", capture, *flags])
    assert all(part in printed for part in (b"| 15 s |", b"| blend_backward |", b"| whole step |"))


def test_the_contention_benchmark_reports_each_case(capture):
    script = [
        sys.executable,
        BENCHMARKS / "contention.py",
        capture,
        "--steps",
        "50",
        "--rounds",
        "1",
    ]
    rows = subprocess.check_output(script, text=True).splitlines()[2:]
    assert len(rows) == 4 and rows[0].endswith("| 1.00 (1.00 to 1.00) |")


def test_the_scaling_benchmark_reports_each_size_and_both_passes(run):
    script = [sys.executable, BENCHMARKS / "scaling.py", run, "--factor", "4"]
    printed = subprocess.check_output(script, text=True)
    assert printed.count("| 128×96 |") == printed.count("of the peak") == 2


def test_the_posing_benchmark_reports_both_pipelines(walk):
    script = [sys.executable, BENCHMARKS / "posing.py", walk / "images"]
    printed = subprocess.check_output(script, text=True)
    assert "| impasto prepare | 12 |" in printed and "| pycolmap's defaults |" in printed


def test_the_viewing_benchmark_reports_every_part(capture, run):
    flags = ["--seconds", "1", "--rounds", "1", "--many", "5000", "--steps", "300"]
    printed = subprocess.check_output(
        [sys.executable, BENCHMARKS / "viewing.py", capture, run, *flags]
    )
    assert all(
        part in printed for part in (b"| 5,000 Gaussians |", b"| one moving client |", b" MB |")
    )


def test_the_compact_benchmarks_report_every_part(capture, run, tmp_path):
    shutil.copytree(run, tmp_path / capture.name / "ordinary")
    flags = ["--runs", tmp_path, "--budget", BUDGET, "--many", "5000", "--plot", tmp_path / "a.png"]
    printed = subprocess.check_output([sys.executable, BENCHMARKS / "compact.py", capture, *flags])
    printed += subprocess.check_output([sys.executable, BENCHMARKS / "demo_mesh.py", run])
    parts = b"| 10% |", b"| .sog --max-size |", b"5,000 Gaussians to .sog", b"Mean distance"
    assert all(part in printed for part in parts) and (tmp_path / "a.png").exists()


def test_the_methods_benchmarks_report_every_part(
    capture, run, moving_capture, moving_run, tmp_path
):
    def printed(script, *words):
        return subprocess.check_output([sys.executable, BENCHMARKS / script, *words], text=True)

    flags = "--budgets", BUDGET, "--counts", "500", "--steps", "5", "--plot", tmp_path / "a.png"
    assert printed("optimisers.py", capture, *flags).count(" dB |") == 5
    assert printed("flexgs.py", capture, run, "--budget", BUDGET).count(" dB |") == 4
    shutil.copytree(moving_run, tmp_path / "dynamic")
    report = printed("dynamic.py", moving_capture, "--runs", tmp_path, "--no-static")
    assert report.count(" dB |") == 2 and "held still" in report and "60 frames" in report


def test_the_benchmarks_of_fields_workers_and_language_run(
    capture, run, field_run, embedded_run, tmp_path
):
    def printed(script, *words):
        return subprocess.check_output([sys.executable, BENCHMARKS / script, *words], text=True)

    shutil.copytree(field_run, tmp_path / f"{capture.name}-cells-1-9")
    shutil.copytree(field_run, tmp_path / f"{capture.name}--no-compact-13-9")
    common = capture, "--runs", tmp_path, "--steps", "9"
    assert " dB |" in printed("nerf.py", "cells", *common, "--counts", "1")
    assert "| compact | 6 |" in printed(
        "nerf.py", "compact", *common, "--probed", "6", "--plain", "13"
    )
    assert "Forward and backward" in printed("nerf.py", "network", "--rows", "100")
    assert "all-gather" in printed(
        "distributed.py", "speed", capture, run, "--steps", "3", "--rounds", "1"
    )
    assert "dense channels" in printed("language.py", "cost", embedded_run)
