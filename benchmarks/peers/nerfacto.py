"""Trains and scores nerfstudio's nerfacto on a CPU. It runs in nerfstudio 1.1.5's own environment.

    NERFSTUDIO/bin/python benchmarks/peers/nerfacto.py PROJECT WORK SECONDS [CAMERA_PATH]

PROJECT comes from `impasto prepare --nerfstudio`. Figures go to WORK/figures.json. With a camera
path, its frames are rendered into WORK/frames, as by `ns-render camera-path`.
"""

import json
import os
import resource
import sys
import time
from pathlib import Path

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # its own checkpoints hold numpy values

import torch
import torchmetrics.image.lpip


class NoLpips(torch.nn.Module):
    """Only PSNR is compared, and the real one downloads weights."""

    def __init__(self, **options: object) -> None:
        super().__init__()

    def forward(self, *images: torch.Tensor) -> torch.Tensor:
        return torch.zeros(())


class TimeIsUp(Exception):
    pass


def train(project: Path, work: Path, seconds: float) -> dict[str, float]:
    """With nerfacto's defaults. The clock starts at its first step, and it does not evaluate."""
    from nerfstudio.engine.trainer import Trainer
    from nerfstudio.scripts.train import entrypoint

    iterate, figures, began = Trainer.train_iteration, {}, []

    def iterate_until_time_is_up(trainer: Trainer, step: int) -> object:
        began.append(time.monotonic())
        if (spent := began[-1] - began[0]) < seconds:
            return iterate(trainer, step)
        trainer.save_checkpoint(step)
        rays = step * trainer.pipeline.datamanager.get_train_rays_per_batch()
        model = trainer.pipeline.model.config
        samples = sum(model.num_proposal_samples_per_ray) + model.num_nerf_samples_per_ray
        figures.update(steps=step, rays=rays / spent, samples=samples * rays / spent)
        figures["peak_bytes"] = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        raise TimeIsUp

    Trainer.train_iteration = iterate_until_time_is_up
    flags = {
        "data": project, "output-dir": work, "vis": "tensorboard", "machine.device-type": "cpu",
        "pipeline.model.implementation": "torch", "steps-per-eval-batch": 0,
        "steps-per-eval-image": 0, "steps-per-eval-all-images": 0,
    }  # fmt: skip
    sys.argv = ["ns-train", "nerfacto", *(f"--{name}={value}" for name, value in flags.items())]
    try:
        entrypoint()
    except TimeIsUp:
        return figures
    sys.exit("nerfacto stopped before its time was up.")


def held_out_psnr(config: Path) -> float:
    """On every third pixel each way, as ns-eval takes half an hour for eight small photos."""
    from nerfstudio.utils.eval_utils import eval_setup

    pipeline, scores = eval_setup(config, eval_num_rays_per_chunk=2048)[1], []
    for camera, batch in pipeline.datamanager.fixed_indices_eval_dataloader:
        rays = camera.generate_rays(camera_indices=0, keep_shape=True)[1::3, 1::3]
        image = pipeline.model.get_outputs_for_camera_ray_bundle(rays)["rgb"]
        scores.append(-10 * (image - batch["image"][1::3, 1::3]).square().mean().log10())
    return float(sum(scores) / len(scores))


def main(project: str, folder: str, seconds: str, camera_path: str | None = None) -> None:
    torchmetrics.image.lpip.LearnedPerceptualImagePatchSimilarity = NoLpips
    from nerfstudio.scripts.render import RenderCameraPath

    work = Path(folder)
    figures = train(Path(project), work, float(seconds))
    config = max(work.rglob("config.yml"))
    if camera_path is None:
        figures["psnr"] = held_out_psnr(config)
    else:
        output = {"output_path": work / "frames.mp4", "output_format": "images"}
        RenderCameraPath(config, camera_path_filename=Path(camera_path), **output).main()
    (work / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
