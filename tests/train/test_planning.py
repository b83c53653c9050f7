from pathlib import Path

import pytest
import torch

from impasto import Camera, TrainOptions
from impasto.data.capture import Capture, Photo
from impasto.train import planning
from impasto.train.planning import make_plan


def plan_for(has_alpha=False, **options):
    photo = Photo("a", Path("a"), Camera.looking_at((0, 0, 1), (0, 0, 0), (0, 1, 0), 9, 4000, 3000))
    return make_plan(
        TrainOptions(**options),
        Capture(Path(), (photo,) * 200, (), None, (), has_alpha=has_alpha),
        torch.device("cpu"),
    )


def test_more_time_buys_more_pixels_and_more_gaussians(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    short, default, long = plan_for(time_budget=60), plan_for(), plan_for(time_budget=36_000)
    assert default.seconds == 300
    assert 500 < short.resolution < default.resolution < long.resolution == 1600
    assert short.max_gaussians < default.max_gaussians < long.max_gaussians


def test_a_run_in_steps_is_planned_alike_on_every_machine(monkeypatch):
    before = plan_for(steps=5000)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    assert plan_for(steps=5000) == before


def test_the_users_choices_stand():
    plan = plan_for(resolution=3000, max_gaussians=7, background="#ff0033")
    assert (plan.resolution, plan.max_gaussians, plan.background) == (3000, 7, (1, 0, 0.2))
    assert plan_for().background == (0, 0, 0) and plan_for(True).background == (1, 1, 1)


def test_a_cpu_quota_plans_as_that_many_cores_would(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    two_cores = plan_for()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(planning, "cpu_quota", lambda: 64.0)
    assert plan_for().max_gaussians > 5 * two_cores.max_gaussians
    monkeypatch.setattr(planning, "cpu_quota", lambda: 2.0)
    assert plan_for() == two_cores


@pytest.mark.parametrize("length", [{"time_budget": 36_000}, {"steps": 1_000_000}], ids=str)
def test_the_plan_fits_a_memory_limit(monkeypatch, length):
    monkeypatch.setattr(planning, "memory_limit", lambda: 64_000_000_000)
    assert plan_for(**length).max_gaussians > 1_000_000
    monkeypatch.setattr(planning, "memory_limit", lambda: 1_000_000_000)
    plan = plan_for(**length)
    assert 800 < plan.resolution < 1200 and 200_000 < plan.max_gaussians < 350_000
    assert plan_for(**length, max_gaussians=900_000).max_gaussians == 900_000
