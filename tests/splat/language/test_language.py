"""With the ray tracer's own object ids in place of SAM's masks, and encoders that know nothing."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from language import object_ids
from PIL import Image
from torch.nn.functional import normalize

from impasto import EmbedOptions, ExportOptions, ImpastoError, RenderOptions, api
from impasto.cli.main import run as impasto
from impasto.core.arrays.codes import Codes, CosineQuery
from impasto.core.protocols import MASK, RELEVANCY
from impasto.ops.backend import kernels_for
from impasto.run.folder import LANGUAGE, LANGUAGE_CACHE, Run
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.search import Search
from impasto.splat.formats.table import read_splat_file
from impasto.splat.language import targets
from impasto.splat.language.encoding import Encoder
from impasto.splat.language.fitting import codes_of, cosine_loss
from impasto.splat.language.query import NEGATIVES, Query
from impasto.splat.language.scene import QueriedScene
from impasto.splat.language.segmenting import NONE, Proposals, numbered
from impasto.train.events import Working
from support.models import tiny_clip, tiny_dino
from support.scenes import lens_for, noise, random_gaussians
from support.segmenting import true_masks

VASE, TABLE = 0, 12


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return tiny_clip(tmp_path_factory.mktemp("clip"))


def middle_of(body, camera):
    y, x = np.nonzero(object_ids(camera) == body)
    return np.median(x) + 0.5, np.median(y) + 0.5


def test_codes_are_a_softmax_of_the_largest_four():
    logits, candidates = torch.tensor([[0.0, 3, -9, 1, 1.5, 2, -1, -2]]), torch.arange(10, 18)[None]
    indices, weights = codes_of(logits, candidates)
    assert indices.tolist() == [[11, 15, 14, 13]]
    assert torch.allclose(weights, torch.tensor([[3, 2, 1.5, 1]]).softmax(dim=1))


def test_loss_and_relevancy_equal_those_of_explicit_features():
    atoms, table = noise(0, 9, 30), normalize(noise(1, 5, 30), dim=1)
    codes = Codes((9 * noise(2, 40, 4).sigmoid()).short(), noise(3, 40, 4).softmax(dim=1))
    coefficients = torch.zeros(40, 9).scatter_add(1, codes.indices.long(), codes.weights)
    cosines, rows = normalize(coefficients @ atoms, dim=1) @ table.T, torch.arange(40) % 5
    loss = cosine_loss(coefficients.T, atoms, table, rows)
    assert torch.allclose(loss, 1 - cosines[range(40), rows], atol=1e-5)
    query = Query(0, CosineQuery(atoms @ atoms.T, atoms @ table.T), -1)
    explicit = (10 * (cosines[:, 0] - cosines[:, 1:].amax(dim=1))).sigmoid()
    assert torch.allclose(query.of_codes(codes), explicit, atol=1e-4)
    assert query.comparison.cosines(torch.zeros(9, 2)).abs().max() == 0


@pytest.mark.parametrize(("share", "relevant"), [(0.05, False), (0.45, False), (0.55, True)])
def test_a_trace_of_a_thing_in_unmasked_surface_is_not_that_thing(share, relevant):
    atoms, gaussians = torch.tensor([[1.0, 0], [0, 0]]), random_gaussians(300)
    query = Query(0, CosineQuery(atoms @ atoms.T, atoms[:, :1]), 0.75)
    indices, weights = torch.tensor([0, 1, 1, 1]).short(), torch.tensor([share, 1 - share, 0, 0])
    codes = Codes(indices.repeat(300, 1), weights.repeat(300, 1))
    scene = QueriedScene(gaussians, kernels_for(), 0.01, np.eye(3)[2], codes=codes, query=query)
    render = scene.render(lens_for(32, 24, 3).camera, RenderOptions(layers=(MASK,)))
    solid, right = render.alpha > 0.5, relevant * torch.tensor(10 * (1 - 0.75)).sigmoid()
    assert solid.any() and torch.equal(render.layers[MASK], solid & relevant)
    assert torch.allclose(render.layers[RELEVANCY], solid * right, atol=1e-4)
    assert torch.allclose(query.of_codes(codes), right, atol=1e-4)


def test_masks_are_sorted_into_levels_and_repeats_share_a_number():
    logits = torch.full((3, 3, 16, 16), -9.0)
    for prompt in (0, 1):
        for mask, side in enumerate((8, 12, 4)):
            logits[prompt, mask, :side, :side] = 9
    logits[2, :, 12:] = 0.5  # unstable
    points = Proposals(logits, torch.tensor([0.95, 0.8, 0.8]).repeat(3, 1))
    images = numbered(points, Proposals(logits[:1, 1], torch.tensor([0.7])), (16, 16), 9)
    assert (images != NONE).sum(dim=(1, 2)).tolist() == [16, 64, 144]
    assert images[:, 0, 0].sort().values.tolist() == [0, 1, 2]


def test_a_click_selects_its_object_and_colours_do_not_change(embedded_run, run):
    opened, options = OpenedScene.open(embedded_run), RenderOptions(layers=(MASK,))
    cameras, search = opened.cameras()[-3:], Search(opened)
    for body in (VASE, TABLE):
        scene = search.at(cameras[0], *middle_of(body, cameras[0]))
        for camera in cameras:
            render, truth = scene.render(camera, options), object_ids(camera) == body
            mask = render.layers[MASK].numpy()
            assert (mask & truth).sum() > 0.65 * (mask | truth).sum()
            before = api.load_scene(run).render(camera, options).colour
            assert torch.equal(opened.scene().render(camera, options).colour, before)
            assert torch.allclose(render.colour, before, atol=1e-5)
    saved = [(folder / "checkpoint.safetensors").read_bytes() for folder in (embedded_run, run)]
    assert saved[0] == saved[1]


def test_select_and_remove_split_the_scene(embedded_run, tmp_path):
    opened = OpenedScene.open(embedded_run)
    like = (opened.photos[-3].name, *middle_of(VASE, opened.cameras()[-3]))
    kept = api.export(embedded_run, tmp_path / "a.ply", ExportOptions(select_like=like))
    rest = api.export(embedded_run, tmp_path / "b.ply", ExportOptions(remove_like=like))
    crumbs = len(opened.scene().gaussians().means) - kept.gaussians - rest.gaussians
    assert 0 <= crumbs < 0.1 * kept.gaussians
    means = read_splat_file(kept.path).gaussians.means
    assert len(means) > 50 and (means - means.median(dim=0).values).norm(dim=1).quantile(0.9) < 0.9
    answer = api.query(embedded_run, like=like, views=2, out=tmp_path / "seen")
    assert answer.gaussians == kept.gaussians and len(answer.pictures) == 4
    assert set(np.unique(Image.open(answer.pictures[1]))) == {0, 255}
    with pytest.raises(ImpastoError, match="already exists"):
        api.query(embedded_run, like=like, views=2, out=tmp_path / "seen")


def test_text_goes_through_a_real_clip_and_nothing_is_found_by_chance(
    embedded_run, clip, tmp_path, capsys, monkeypatch
):
    folder = shutil.copytree(embedded_run, tmp_path / "run")
    with true_masks(folder) as segmented:
        assert api.embed(folder, EmbedOptions(encoder=clip, views=8), overwrite=True).reads_text
    assert segmented == []  # the masks were kept from the other encoder
    vectors = Encoder(clip, torch.device("cpu")).of_texts(["a vase", "A VASE", "dog " * 99])
    assert torch.equal(vectors[0], vectors[1]) and not torch.allclose(vectors[0], vectors[2])

    monkeypatch.setattr("impasto.splat.language.query.PHRASE", "{}")
    assert impasto(["query", str(folder), NEGATIVES[0], "--json"]) == 3  # it ties with itself
    assert json.loads(capsys.readouterr().out)["found"] is False
    with pytest.raises(ImpastoError, match="was not found"):
        api.export(folder, tmp_path / "a.spz", ExportOptions(select=NEGATIVES[0]))

    # Give the words the meaning of one atom, against the mean of them all.
    search = Search(OpenedScene.open(folder))
    level = search.field.levels[2]
    atom = int(level.codes.indices[:, 0].mode().values)
    usual = normalize(level.meanings).mean(dim=0)
    lean = normalize(normalize(level.meanings)[atom] - usual, dim=0)
    monkeypatch.setattr(
        Encoder, "of_texts", lambda _, texts: torch.stack([20 * lean, *[0 * lean] * 4])
    )
    scene = search.for_text("that", "whole")
    assert (
        scene.query.found
        and scene.query.of_codes(level.codes)[level.codes.indices[:, 0] == atom].median() > 0.5
    )
    relevancy = scene.render(
        OpenedScene.open(folder).cameras()[0], RenderOptions(layers=(RELEVANCY,))
    ).layers[RELEVANCY]
    assert 0 <= relevancy.min() < relevancy.max() <= 1


def test_an_interrupted_embedding_carries_on(run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    options = EmbedOptions(encoder=tiny_dino(tmp_path / "dino"), views=4)

    def interrupt(event):
        if isinstance(event, Working) and event.progress == 0.5:
            raise KeyboardInterrupt

    with true_masks(folder) as segmented:
        with pytest.raises(KeyboardInterrupt):
            api.embed(folder, options, listener=interrupt)
        assert len(segmented) == 2 and not (folder / LANGUAGE).exists()
        assert api.embed(folder, options).views == len(segmented) == 4
    assert len(list((folder / LANGUAGE_CACHE).iterdir())) == 8


def test_bad_requests_say_what_to_do(embedded_run, run, moving_run, tmp_path):
    stale = Run.open(shutil.copytree(embedded_run, tmp_path / "stale"))
    (state,), position = stale.load_shards()
    stale.save_checkpoint(
        replace(state, tensors={**state.tensors, "means": state.tensors["means"] + 1}), position
    )
    cut = shutil.copytree(embedded_run, tmp_path / "cut")
    (cut / LANGUAGE).write_bytes((cut / LANGUAGE).read_bytes()[:-5])
    for request, remedy in [
        (lambda: api.query(run, "vase"), "impasto embed"),
        (lambda: api.query(embedded_run, "vase"), "does not read text"),
        (lambda: api.query(embedded_run, " "), "nothing to look for"),
        (lambda: api.query(embedded_run), "either words"),
        (lambda: api.query(embedded_run, like=("nobody", 1, 1)), "no one photo"),
        (lambda: api.query(embedded_run, like=("view_001", 65, 1)), "outside"),
        (lambda: api.query(stale.folder, "vase"), "trained since"),
        (lambda: api.query(cut, "vase"), "Cannot read"),
        (lambda: api.embed(embedded_run), "--overwrite"),
        (lambda: api.embed(moving_run), "hold still"),
        (
            lambda: api.embed(cut, EmbedOptions(encoder=str(tmp_path)), overwrite=True),
            "Cannot load the encoder",
        ),
        (lambda: targets.Segmenter(str(tmp_path), None, None), "Cannot load the segmenter"),
    ]:
        with pytest.raises(ImpastoError, match=remedy):
            request()


@pytest.mark.exhaustive
def test_the_real_segmenter_finds_the_vase():
    from impasto.demo.photograph import photograph
    from impasto.demo.still_life import orbit, still_life
    from impasto.splat.language.budget import ON_A_CPU

    camera = orbit(8, 256, 192)[0]
    image = torch.from_numpy(photograph(still_life(), [camera])[0]).permute(2, 0, 1) / 255
    budget = replace(ON_A_CPU, prompts=48)
    masks = (
        targets.Segmenter(EmbedOptions.segmenter, budget, torch.device("cpu")).masks(image).numpy()
    )
    truth = object_ids(camera) == VASE
    found = [level == number for level in masks for number in np.unique(level[truth])]
    assert max((mask & truth).sum() / (mask | truth).sum() for mask in found) > 0.8
