import gzip
import io
import json
import struct
import zipfile

import numpy as np
import pytest
import torch
import zstandard
from gsplat import export_splats
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.core.gaussians import SH_CONSTANT
from impasto.splat.formats.file import Packing, SplatFile
from impasto.splat.formats.palette import centres_of, cluster
from impasto.splat.formats.table import FORMATS, read_splat_file
from impasto.splat.pruning.importance import ShUsage
from support.scenes import random_gaussians
from support.splat_files import worst_differences, write_splats

# Means, log scales, rotations, opacities, constant SH, varying SH.
QUANTISATION = {
    ".ply": [0, 0, 1e-7, 0, 0, 0],
    ".compressed.ply": [5e-3, 3e-3, 5e-3, 2e-3, 8e-3, 0.016],
    ".splat": [0, 1e-6, 0.016, 2e-3, 8e-3, 0],
    ".spz": [8e-3, 0.032, 5e-3, 2e-3, 0.014, 8e-3],
    ".sog": [0.012, 0.06, 0.02, 2e-3, 0.03, 0.04],
    ".glb": [0, 1e-6, 1e-6, 1e-6, 0, 0],
}
every_format = pytest.mark.parametrize("suffix", FORMATS)


def scene(count=60, degree=3):
    """Within every format's range, and few enough that SOG's palette holds each one's SH."""
    gaussians = random_gaussians(count, degree=degree)
    gaussians.sh.clamp_(-0.9, 0.9)
    return gaussians


@every_format
@pytest.mark.parametrize("degree", range(4))
def test_a_round_trip_is_right_to_quantisation(tmp_path, suffix, degree):
    gaussians = scene(60 if suffix == ".sog" else 600, degree)
    back = read_splat_file(write_splats(tmp_path / f"a{suffix}", SplatFile(gaussians, True)))
    assert (worst_differences(back.gaussians, gaussians) <= QUANTISATION[suffix]).all()
    assert back.gaussians.sh.shape[1] == (1 if suffix == ".splat" else (degree + 1) ** 2)
    assert back.antialiased == (suffix != ".splat")


@pytest.mark.parametrize("suffix", [suffix for suffix in FORMATS if suffix != ".glb"])
def test_an_empty_scene_survives(tmp_path, suffix):
    path = write_splats(tmp_path / f"a{suffix}", SplatFile(scene(0)))
    assert len(read_splat_file(path).gaussians.means) == 0


@every_format
@pytest.mark.parametrize("count", [1, 70])
@pytest.mark.filterwarnings("error")
def test_extreme_values_stay_finite(tmp_path, suffix, count):
    gaussians = scene(count)
    gaussians.means[0], gaussians.sh[0], gaussians.quats[0] = -9000, 1e30, 1e-30
    gaussians.log_scales[0], gaussians.opacity_logits[0] = torch.tensor([-500, 0, 500]), 1e9
    back = read_splat_file(write_splats(tmp_path / f"a{suffix}", SplatFile(gaussians))).gaussians
    assert all(array.isfinite().all() for array in back)
    assert back.means.min() == pytest.approx(-9000, abs=1)


@pytest.mark.parametrize(("name", "kind"), [("a.splat", "splat"), ("a.ply", "ply_compressed")])
def test_gsplats_files_are_read_right(tmp_path, name, kind):
    g = scene(300)
    g.opacity_logits.clamp_(min=-3)  # it drops faint ones
    arrays = g.means, g.log_scales, g.quats, g.opacity_logits, g.sh[:, :1], g.sh[:, 1:]
    (tmp_path / name).write_bytes(export_splats(*arrays, format=kind))
    found = worst_differences(read_splat_file(tmp_path / name).gaussians, g)
    assert (found < [5e-3, 5e-3, 0.04, 5e-3, 0.02, 0.02]).all()


def test_spz_has_y_up_unless_told_otherwise(tmp_path):
    gaussians = scene(1)
    path = write_splats(tmp_path / "a.spz", SplatFile(gaussians))
    stored = read_splat_file(path, "ply").gaussians.means
    np.testing.assert_allclose(stored, gaussians.means * torch.tensor([1, -1, -1]), atol=0.02)


def spz_streams(rotation):
    positions = b"".join(value.to_bytes(3, "little", signed=True) for value in (4096, -2048, 0))
    return [
        positions,
        bytes([51]),
        bytes([128, 166, 0]),
        bytes([160, 144, 0]),
        rotation,
        bytes(range(128, 200)),
    ]


def write_spz(path, version, extensions=b""):
    """One Gaussian of degree 4, turned by (x, y, z, w) = (0.6, 0, 0, 0.8), or its mirror image."""
    word = 3 << 30 | (512 | round(511 * 0.6 * 2**0.5)) << 20
    streams = spz_streams(bytes([51, 128, 127]) if version == 2 else struct.pack("<I", word))
    header = struct.pack(
        "<4sIIBBBB", b"NGSP", version, 1, 4, 12, 2 * bool(extensions), 6 * (version == 4)
    )
    content = gzip.compress(header + b"".join(streams) + extensions)
    if version == 4:
        packed = [zstandard.compress(stream) for stream in streams]
        table = [struct.pack("<QQ", len(p), len(s)) for p, s in zip(packed, streams, strict=True)]
        content = b"".join(
            [header, struct.pack("<I12x", 32 + len(extensions)), extensions, *table, *packed]
        )
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize(
    ("system", "mean"),
    [(0, [1, 0.5, 0]), (4, [1, 0.5, 0]), (6, [1, -0.5, 0]), (7, [-1, 0.5, 0]), (12, [1, 0, -0.5])],
    ids=["unspecified", "RUB", "RDF", "LUF", "RFU"],
)
def test_an_spz_is_read_in_the_coordinate_system_that_it_names(tmp_path, version, system, mean):
    records = struct.pack("<II3sIII", 0x12340001, 3, b"abc", 0xADBE0003, 4, system)
    file = read_splat_file(write_spz(tmp_path / "a.spz", version, records))
    assert file.gaussians.means.tolist() == [mean]


def test_an_spz_with_a_plys_axes_says_so(tmp_path):
    gaussians = scene()
    path = write_splats(tmp_path / "a.spz", SplatFile(gaussians), spz_axes="ply")
    found = worst_differences(read_splat_file(path).gaussians, gaussians)
    assert (found <= QUANTISATION[".spz"]).all()


def test_sh_beyond_an_spzs_range_keep_their_usual_colour(tmp_path):
    gaussians = scene(1, degree=1)
    gaussians.sh[0], gaussians.sh[0, 2] = 0, 1.8
    usage = ShUsage.unknown(1)
    usage.basis[0, 1] = 0.4
    path = write_splats(tmp_path / "a.spz", SplatFile(gaussians), usage=lambda: usage)
    sh = read_splat_file(path).gaussians.sh[0]
    np.testing.assert_allclose(SH_CONSTANT * sh[0] + 0.4 * sh[2], 0.4 * 1.8, atol=0.01)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_each_spz_version_is_read(tmp_path, version):
    file = read_splat_file(write_spz(tmp_path / "a.spz", version), "ply")
    means, log_scales, quats, logits, sh = (array[0] for array in file.gaussians)
    assert (means.tolist(), log_scales.tolist()) == ([1, -0.5, 0], [0, -1, -10])
    np.testing.assert_allclose([*quats, logits.sigmoid()], [0.8, -0.6, 0, 0, 0.2], atol=5e-3)
    np.testing.assert_allclose([sh[0, 1], sh[2, 1]], [1.0065, 4 / 128], atol=1e-4)
    assert len(sh) == 16 and "degree 4" in file.notes[0]


def unzipped(tmp_path, gaussians):
    with zipfile.ZipFile(write_splats(tmp_path / "a.sog", SplatFile(gaussians))) as archive:
        archive.extractall(tmp_path / "loose")
    return tmp_path / "loose", json.loads((tmp_path / "loose/meta.json").read_text())


def test_a_sogs_range_is_the_scenes_box_however_coarse():
    gaussians = random_gaussians(300)
    content = FORMATS[".sog"].encode(SplatFile(gaussians), Packing(coarseness=3))
    means = json.loads(zipfile.ZipFile(io.BytesIO(content)).read("meta.json"))["means"]
    logs = torch.tensor([means["mins"], means["maxs"]])
    torch.testing.assert_close(
        logs.sign() * logs.abs().expm1(), torch.stack(gaussians.means.aminmax(dim=0))
    )


def test_a_loose_sog_of_version_3_is_read(tmp_path):
    folder, meta = unzipped(tmp_path, scene(1))
    (folder / "meta.json").write_text(json.dumps(meta | {"version": 3}))
    for name, pixel in (("quats", (128, 128 + 42, 128, 255)), ("sh0", (0, 0, 0, 102))):
        Image.new("RGBA", (4, 4), pixel).save(folder / f"{name}.webp", lossless=True)
    found = read_splat_file(folder).gaussians
    half_angle = 42 / 127 * np.pi / 2
    np.testing.assert_allclose(
        found.quats[0], [np.cos(half_angle), 0, np.sin(half_angle), 0], atol=1e-6
    )
    assert found.opacity_logits.sigmoid().item() == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 4}, "version 4"),
        ({"count": 10**12}, "the limit"),
        ({"count": 10**6}, "not the size"),
        ({"quats": {"files": ["../a.sog"]}}, "not in its folder"),
        ({"scales": {"files": ["scales.webp"], "codebook": []}}, "damaged"),
    ],
)
def test_other_sogs_are_refused(tmp_path, changes, cause):
    folder, meta = unzipped(tmp_path, scene())
    (folder / "meta.json").write_text(json.dumps(meta | changes))
    with pytest.raises(ImpastoError, match=cause):
        read_splat_file(folder)


def test_flat_gaussians_in_a_sog_are_read_as_very_thin(tmp_path):
    folder, meta = unzipped(tmp_path, scene())
    solid = read_splat_file(folder).gaussians.log_scales
    (folder / "meta.json").write_text(json.dumps(meta | {"model": "2dgs"}))
    flat = read_splat_file(folder).gaussians.log_scales
    assert torch.equal(flat[:, :2], solid[:, :2]) and (flat[:, 2] == -20).all()
    meta["scales"]["codebook"][0] = None
    (folder / "meta.json").write_text(json.dumps(meta))
    flat = read_splat_file(folder).gaussians.log_scales
    assert torch.equal(flat, solid.where(solid > solid.min(), -20))


def test_a_palette_finds_clusters_and_serves_the_weighty_best():
    random = torch.Generator().manual_seed(0)
    points, weights = torch.randn(4000, 6, generator=random), torch.ones(4000)
    weights[:20] = 1000
    labels = cluster(points, weights, 200)
    errors = (centres_of(points, weights, labels, 200)[labels] - points).square().mean(dim=1)
    assert labels.max() < 200 and errors.mean() < 0.35 and errors[:20].mean() < errors.mean() / 4


def as_gltf(tmp_path, gaussians):
    content = write_splats(tmp_path / "a.glb", SplatFile(gaussians)).read_bytes()
    (length,) = struct.unpack_from("<I", content, 12)
    (tmp_path / "the data.bin").write_bytes(content[28 + length :])
    document = json.loads(content[20 : 20 + length])
    document["buffers"][0]["uri"] = "the%20data.bin"
    return document


def read_gltf(tmp_path, document):
    (tmp_path / "a.gltf").write_text(json.dumps(document))
    return read_splat_file(tmp_path / "a.gltf").gaussians


def with_accessor(tmp_path, document, array, component_type):
    """Returns its index."""
    (tmp_path / "more.bin").write_bytes(array.tobytes())
    document["buffers"].append({"uri": "more.bin"})
    document["bufferViews"].append({"buffer": 1, "byteLength": array.nbytes})
    kind = {"type": "VEC3" if array.ndim == 2 else "SCALAR", "componentType": component_type}
    view = len(document["bufferViews"]) - 1
    document["accessors"].append({"bufferView": view, "count": len(array), **kind})
    return len(document["accessors"]) - 1


def test_logarithmic_gltf_scales_are_recognised(tmp_path):
    gaussians = scene()
    document = as_gltf(tmp_path, gaussians)
    attributes = document["meshes"][0]["primitives"][0]["attributes"]
    logs = with_accessor(tmp_path, document, gaussians.log_scales.numpy(), 5126)
    attributes["KHR_gaussian_splatting:SCALE"] = logs
    assert torch.equal(read_gltf(tmp_path, document).log_scales, gaussians.log_scales)


@pytest.mark.parametrize(("kind", "component_type"), [("u1", 5121), ("<u4", 5125)])
def test_gltf_indices_choose_the_splats(tmp_path, kind, component_type):
    gaussians = scene()
    document = as_gltf(tmp_path, gaussians)
    primitive = document["meshes"][0]["primitives"][0]
    primitive["indices"] = with_accessor(
        tmp_path, document, np.array([59, 2], kind), component_type
    )
    assert torch.equal(read_gltf(tmp_path, document).means, gaussians.means[[59, 2]])
    (tmp_path / "more.bin").write_bytes(np.array([60, 2], kind).tobytes())
    with pytest.raises(ImpastoError, match="its indices"):
        read_gltf(tmp_path, document)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_that_a_windows_editor_saved_is_read(tmp_path, encoding):
    gaussians = scene()
    (folder, meta), document = unzipped(tmp_path, gaussians), as_gltf(tmp_path, gaussians)
    clean = read_splat_file(folder).gaussians.means
    files = {
        "a.gltf": document,
        "a.gltf.offset.json": {"offset": [1, 2, 3]},
        "loose/meta.json": meta,
    }
    for name, fields in files.items():
        (tmp_path / name).write_text(json.dumps(fields, indent=1), encoding, newline="\r\n")
    file = read_splat_file(tmp_path / "a.gltf")
    assert torch.equal(file.gaussians.means, gaussians.means) and file.offset == (1, 2, 3)
    assert torch.equal(read_splat_file(folder).gaussians.means, clean)


def test_gltf_nodes_place_their_splats(tmp_path):
    gaussians = scene(1)
    document = as_gltf(tmp_path, gaussians)
    half_turn = {"mesh": 0, "rotation": [0, 0, 1, 0], "scale": [2, 2, 2]}
    document["nodes"] = [{"translation": [0, 0, 5], "children": [1], "mesh": 0}, half_turn]
    found, (x, y, z) = read_gltf(tmp_path, document), gaussians.means[0].tolist()
    np.testing.assert_allclose(found.means, [[x, y, z + 5], [-2 * x, -2 * y, 2 * z + 5]], atol=1e-5)
    np.testing.assert_allclose(found.log_scales[1] - found.log_scales[0], np.log(2), atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "tree"),
        ({"nodes": [{"mesh": 0, "scale": [1, 2, 1]}]}, "stretches"),
        ({"meshes": [{"primitives": [{"attributes": {}}]}]}, "it is a mesh"),
        ({"meshes": [{"primitives": [{"attributes": {}, "mode": 0}]}]}, "it is a point cloud"),
        ({"extensionsRequired": ["EXT_other"]}, "EXT_other"),
        ({"buffers": [{"uri": "../the%20data.bin"}]}, "not in its folder"),
        ({"buffers": [{"uri": "data:application/octet-stream;base64,AAAA"}]}, "past the end"),
    ],
)
def test_other_gltf_files_are_refused(tmp_path, changes, cause):
    with pytest.raises(ImpastoError, match=cause):
        read_gltf(tmp_path, as_gltf(tmp_path, scene()) | changes)


@every_format
def test_a_file_under_another_formats_name_is_refused(tmp_path, suffix):
    content = write_splats(tmp_path / f"a{suffix}", SplatFile(scene())).read_bytes()
    for other in {".ply", ".splat", ".spz", ".sog", ".glb", ".txt"} - {f".{suffix.split('.')[-1]}"}:
        (tmp_path / f"b{other}").write_bytes(content)
        with pytest.raises(ImpastoError, match=rf"b\{other}"):
            read_splat_file(tmp_path / f"b{other}")


@every_format
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix):
    path = write_splats(tmp_path / f"a{suffix}", SplatFile(scene(20)))
    whole = path.read_bytes()
    for length in [*range(1, len(whole), 96), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ImpastoError, match=path.name):
            read_splat_file(path)


def test_archives_that_unpack_past_the_limit_are_refused(tmp_path):
    header = struct.pack("<4sIIBBBB", b"NGSP", 3, 90_000_000, 3, 12, 0, 0)
    (tmp_path / "a.spz").write_bytes(gzip.compress(header))
    with zipfile.ZipFile(tmp_path / "a.sog", "w") as archive:
        for name in ("meta.json", "a.webp", "b.webp", "c.webp"):
            archive.writestr(name, b"{}")
            archive.getinfo(name).file_size = 2_000_000_000
    for name in ("a.spz", "a.sog"):
        with pytest.raises(ImpastoError, match="past the limit of 4,000,000,000"):
            read_splat_file(tmp_path / name)


def damaged(content, suffix, random):
    """Inside any compression, whose checksums would otherwise catch it all."""
    if suffix == ".spz":
        return gzip.compress(damaged(gzip.decompress(content), "", random))
    if suffix == ".sog":
        with (
            zipfile.ZipFile(io.BytesIO(content)) as source,
            zipfile.ZipFile(stream := io.BytesIO(), "w") as copy,
        ):
            victim = random.choice(source.namelist() + ["meta.json"] * 7)
            for name in source.namelist():
                copy.writestr(
                    name,
                    damaged(source.read(name), "", random) if name == victim else source.read(name),
                )
        return stream.getvalue()
    changed = bytearray(content)
    for _ in range(random.integers(1, 4)):
        place = int(len(changed) * random.random() ** 3)  # mostly in the header
        changed[place] = random.choice([random.integers(256), *b"09-e"])
    return bytes(changed)


@every_format
@pytest.mark.filterwarnings("error")
def test_random_damage_is_read_or_refused(tmp_path, suffix):
    path = write_splats(tmp_path / f"a{suffix}", SplatFile(scene(8, 1), offset=(1, 2, 3)))
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for turn in range(300):
        path.write_bytes(damaged(whole, suffix if turn % 4 else "", random))
        try:
            found = read_splat_file(path).gaussians
        except ImpastoError:
            refused += 1
        else:
            assert [array.shape[1:] for array in found[:4]] == [(3,), (3,), (4,), ()]
            assert len({len(array) for array in found}) == 1 and found.sh.shape[1] in (1, 4, 9, 16)
    assert 0 < refused < 300


@pytest.mark.parametrize(
    "fields",
    [
        {"offset": [None, 0, 0]},
        {"offset": [1, 2, 3], "rotation": [[np.inf] * 3] * 3},
        {"offset": [1, 2, 3], "rotation": [[1, 0, 0]] * 3},
        {"offset": [1, 2, 3], "Rotation": np.eye(3).tolist()},
    ],
)
def test_a_sidecar_that_leads_nowhere_is_refused(tmp_path, fields):
    path = write_splats(tmp_path / "a.spz", SplatFile(scene()))
    sidecar = tmp_path / "a.spz.offset.json"
    sidecar.write_text(json.dumps({"offset": [1, 2, 3]}))
    assert read_splat_file(path).offset == (1, 2, 3)
    sidecar.write_text(json.dumps(fields))
    with pytest.raises(ImpastoError, match=r"offset\.json, beside it, is damaged"):
        read_splat_file(path)
