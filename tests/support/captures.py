"""Captures made from others, or from Gaussians."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from impasto.core.camera import Camera
from impasto.core.protocols import RenderOptions
from impasto.data.read import read_capture
from impasto.demo.colmap_writer import write_text_model
from impasto.demo.photograph import photograph, sample_seeds
from impasto.demo.still_life import orbit, still_life
from impasto.ops.backend import kernels_for
from impasto.splat.scene import SplatScene
from support.scenes import random_gaussians


def blender_capture(folder, size=48):
    """A coloured ball of Gaussians on nothing: RGBA, with a test split and no points."""
    gaussians = random_gaussians(150, degree=0, size=-2.2)
    gaussians.means.div_(gaussians.means.norm(dim=1, keepdim=True) * 1.5)
    gaussians.log_scales.clamp_(max=-2)
    scene = SplatScene(gaussians, kernels_for(), 0.01, np.array([0.0, 0, 1]))
    eyes = np.random.default_rng(0).normal(size=(34, 3))
    eyes *= 4 / np.linalg.norm(eyes, axis=1, keepdims=True)
    for split, indices in (("train", range(30)), ("test", range(30, 34))):
        (folder / split).mkdir(parents=True)
        frames = []
        for index in indices:
            camera = Camera.looking_at(eyes[index], np.zeros(3), (0, 0, 1), 1.4 * size, size, size)
            image = scene.render(camera, RenderOptions())
            planes = [*(image.colour / image.alpha.clamp(min=1e-6)), image.alpha]
            pixels = (np.stack(planes, axis=2).clip(0, 1) * 255).round().astype(np.uint8)
            Image.fromarray(pixels).save(folder / split / f"{index}.png")
            pose = np.linalg.inv(np.vstack([camera.camera_from_world, [0, 0, 0, 1]]))
            matrix = (pose * [1, -1, -1, 1]).tolist()
            frames.append({"file_path": f"./{split}/{index}", "transform_matrix": matrix})
        fields = {"camera_angle_x": 2 * np.arctan(0.5 / 1.4), "frames": frames}
        (folder / f"transforms_{split}.json").write_text(json.dumps(fields))
    return folder


def rig_capture(folder, cameras, films):
    """Neural 3D Video's layout."""
    folder.mkdir(exist_ok=True)
    rows = []
    for number, (c, pictures) in enumerate(zip(cameras, films, strict=True)):
        write_video(folder / f"cam{number:02}.mp4", pictures)
        axes = c.rotation[1], c.rotation[0], -c.rotation[2]
        rows.append([*np.column_stack([*axes, c.eye, (c.height, c.width, c.fx)]).ravel(), 1, 9])
    np.save(folder / "poses_bounds.npy", np.array(rows))
    return folder


def walk_capture(folder, count=12):
    """The demo scene from a quarter of the way round it."""
    stage, first = still_life(), orbit(1, 320, 240)[0]
    up, cameras = np.array([0, -1.0, 0]), {}
    (folder / "images").mkdir()
    for index in range(count):
        eye = Rotation.from_rotvec(0.13 * index * up).apply(first.eye) + 0.1 * (index % 3) * up
        camera = Camera.looking_at(eye, 0.3 * up, up, first.fx, 320, 240)
        cameras[f"{index:02}.png"] = camera
        Image.fromarray(photograph(stage, [camera])[0]).save(folder / "images" / f"{index:02}.png")
    write_text_model(folder / "sparse/0", cameras, sample_seeds(stage, [*cameras.values()], 2000))
    return folder


def write_video(
    path, pictures, codec="libx264", layout="yuv420p", times=None, rotation=0, sound=None, **tags
):
    """`pictures` are RGB arrays of 8 or 16 bits, and `times` are in milliseconds.

    `sound` has 16,000 samples a second.
    """
    with av.open(path, "w") as container:
        options = {"crf": "12", "preset": "ultrafast", "x265-params": "log-level=none:bframes=0"}
        stream = container.add_stream(codec, rate=25, options=options)
        track = None if sound is None else container.add_stream("aac", rate=16_000, layout="mono")
        codec = stream.codec_context
        codec.height, codec.width = pictures[0].shape[:2]
        codec.pix_fmt, codec.time_base = layout, Fraction(1, 1000)
        stream.set_display_rotation(rotation)
        for name, value in tags.items():
            setattr(codec, name, value)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(
                picture, "rgb24" if picture.itemsize == 1 else "rgb48le"
            )
            frame = frame.reformat(
                format=layout, dst_colorspace=tags.get("colorspace"), dst_color_range="MPEG"
            )
            frame.pts, frame.time_base = times[index] if times else 40 * index, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track is not None:
            samples = av.AudioFrame.from_ndarray(np.float32(sound)[None], "flt", "mono")
            samples.sample_rate, samples.pts = 16_000, 0
            container.mux([*track.encode(samples), *track.encode()])
    return path


def moved_capture(source, folder, scale, shift):
    """A copy of a COLMAP text project in the coordinates scale · x + shift."""
    shutil.copytree(source, folder)
    rotations = {photo.name: photo.camera.rotation for photo in read_capture(source).train}

    def rewrite(name, columns, change):
        path = folder / "sparse" / "0" / name
        lines = [line.split() for line in path.read_text().splitlines() if line[:1] != "#"]
        for words in filter(None, lines):
            words[columns] = map(repr, change(np.array(words[columns], float), words).tolist())
        path.write_text("".join(" ".join(words) + "\n" for words in lines))

    rewrite("images.txt", slice(5, 8), lambda t, words: scale * t - rotations[words[9]] @ shift)
    rewrite("points3D.txt", slice(1, 4), lambda point, words: scale * point + shift)
    return folder
