"""Fits one granularity's dictionary and codes to the views' masks, on frozen Gaussians."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import scipy
import torch
from torch import Tensor
from torch.nn.functional import interpolate, normalize

from impasto.core.arrays.codes import CODE_WIDTH, Codes, lengths_of
from impasto.core.arrays.splats import Parameter
from impasto.core.camera import Camera
from impasto.core.random import random_key, uniform
from impasto.splat.language.field import LanguageLevel
from impasto.splat.language.linking import MaskObservation, links, signatures, wholes_of
from impasto.splat.language.segmenting import LEVELS, NONE
from impasto.splat.language.targets import ViewMasks
from impasto.splat.scene import SplatScene

ATOMS = 128
NOTHING = ATOMS - 1  # an atom with no feature, for what the views see under no mask
CANDIDATES = 8  # atoms that each Gaussian has a logit for; its code is the largest four
STEPS_A_VIEW = 6
PIXELS_A_STEP = 1 << 14
LOGIT_RATE, DICTIONARY_RATE = 0.3, 2e-4
LONE_CONFIDENCE = 0.2  # in a mask that no other view agrees with
_BETAS = (0.8, 0.99)
_SETTLING = 12  # rounds of k-means
_HALVED_ABOVE = 256  # pixels
_LEAST_VOTE = 1e-3


def fit_level(
    scene: SplatScene,
    targets: Sequence[ViewMasks],
    observations: Sequence[MaskObservation],
    level: int,
    seed: int,
    report: Callable[[float], None],
) -> LanguageLevel:
    generator, device = torch.Generator().manual_seed(seed), scene.model.means.device
    counts = [len(target.features) for target in targets]
    linked = links(observations, counts, level, len(scene.model.means))
    meanings, support = torch.cat([target.features for target in targets]), linked.sum(dim=1)
    wanted = normalize(torch.cat([meanings, signatures(linked, generator)], dim=1), dim=1)
    if level == len(LEVELS) - 1:
        wholes = wholes_of(observations, counts, level, support, len(scene.model.means))
        wanted, support = wanted[wholes], support[wholes]
    confidence = LONE_CONFIDENCE + support.clamp(max=2)
    areas = [
        (target.numbers[level].flatten().long() - NONE).bincount(minlength=count + 1)[1:]
        for target, count in zip(targets, counts, strict=True)
    ]
    weights = confidence * torch.cat(areas) ** 0.25
    dictionary, owners = k_means(wanted, weights, generator)
    totals = owners.bincount(weights, ATOMS).clamp(min=1e-9)
    agreed = owners.bincount(weights * support, ATOMS) / totals

    by_view = list(zip(owners.split(counts), confidence.split(counts), strict=True))
    dictionary = torch.cat([dictionary, torch.zeros_like(dictionary[:1])])
    logits, candidates = _first_logits(scene.model.means.cpu(), observations, level, by_view)
    optimizer = _CodeOptimizer(
        scene, dictionary.to(device), logits.to(device), candidates.to(device)
    )
    tables = zip(
        targets, wanted.to(device).split(counts), confidence.to(device).split(counts), strict=True
    )
    masks = [_Masks.of(target, level, table, trusted) for target, table, trusted in tables]
    order = torch.cat(
        [torch.randperm(len(targets), generator=generator) for _ in range(STEPS_A_VIEW)]
    )
    for step, view in enumerate(order.tolist()):
        optimizer.step(
            masks[view], 1 - step / len(order), random_key(seed, step, f"pixels {level}")
        )
        report((step + 1) / len(order))
    codes = codes_of(optimizer.logits.values, optimizer.candidates)
    return LanguageLevel(optimizer.dictionary.values, agreed.to(device), codes)


def codes_of(logits: Tensor, candidates: Tensor) -> Codes:
    largest, places = logits.topk(CODE_WIDTH, dim=1)
    return Codes(candidates.gather(1, places), largest.softmax(dim=1))


def cosine_loss(coefficients: Tensor, dictionary: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """1 − cos, between the features of coefficients [K, P] and those `rows` [P] of a unit table."""
    products = (coefficients * (dictionary @ table.T).index_select(1, rows)).sum(dim=0)
    return 1 - products / lengths_of(coefficients, dictionary @ dictionary.T)


def k_means(vectors: Tensor, weights: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Centres of unit vectors, and each vector's centre."""
    centres, gaps = [], torch.ones(len(vectors))
    for _ in range(NOTHING):
        probabilities = weights * gaps.square() + 1e-12 * (weights > 0) + 1e-30
        centres.append(vectors[probabilities.multinomial(1, generator=generator)[0]])
        gaps = gaps.minimum((1 - vectors @ centres[-1]).clamp(min=0))
    dictionary = torch.stack(centres)
    for _ in range(_SETTLING):
        owners = (vectors @ dictionary.T).argmax(dim=1)
        dictionary = normalize((1e-6 * dictionary).index_add(0, owners, weights[:, None] * vectors))
    return dictionary, owners


def _first_logits(
    means: Tensor,
    observations: Sequence[MaskObservation],
    level: int,
    masks: Sequence[tuple[Tensor, Tensor]],
) -> tuple[Tensor, Tensor]:
    """From the masks under each Gaussian, as their atoms and confidence. Equal logits
    would leave the choice of four to chance, and the others never get a gradient."""
    votes = torch.zeros(len(means), ATOMS)
    for seen, (atoms, confidence) in zip(observations, masks, strict=True):
        masked = seen.numbers[level] != NONE
        numbers, weights = seen.numbers[level, masked], seen.weights[masked]
        votes.index_put_((seen.rows[masked], atoms[numbers]), weights * confidence[numbers], True)
        votes[seen.rows[~masked], NOTHING] += LONE_CONFIDENCE * seen.weights[~masked]
    most, candidates = votes.topk(CANDIDATES, dim=1)
    known = most[:, 0] > 0
    if known.any() and not known.all():  # what no view shows belongs with what is around it
        points = means.nan_to_num().numpy()
        nearest = scipy.spatial.KDTree(points[known.numpy()]).query(points[~known.numpy()])[1]
        sources = known.nonzero()[:, 0][nearest]
        most[~known], candidates[~known] = most[sources], candidates[sources]
    return (most / most[:, :1].clamp(min=1e-20) + _LEAST_VOTE).log(), candidates.short()


class _Masks(NamedTuple):
    """Those of one view, on the device."""

    camera: Camera
    pixels: Tensor  # int32 [P], increasing: those that are under a mask
    numbers: Tensor  # int16 [P]: the mask of each
    table: Tensor  # the feature of each mask
    confidence: Tensor

    @classmethod
    def of(cls, target: ViewMasks, level: int, table: Tensor, confidence: Tensor) -> "_Masks":
        camera = target.camera
        if max(camera.width, camera.height) > _HALVED_ABOVE:
            camera = camera.downscaled(2)
        masks, size = target.numbers[level][None, None].float(), (camera.height, camera.width)
        numbers = interpolate(masks, size, mode="nearest-exact").flatten().short()
        pixels = (numbers != NONE).nonzero()[:, 0]
        sent = pixels.int().to(table.device), numbers[pixels].to(table.device)
        return cls(camera, *sent, table, confidence)

    def sample(self, key: int) -> tuple[Tensor, Tensor]:
        """Pixels and their masks: one from each of PIXELS_A_STEP equal runs, so with no sort."""
        count = min(PIXELS_A_STEP, len(self.pixels))
        runs = torch.arange(count + 1, device=self.pixels.device)
        starts = runs * len(self.pixels) // count
        places = starts[:-1] + (uniform(key, runs[:-1], 1)[:, 0] * starts.diff()).long()
        return self.pixels[places].long(), self.numbers[places].long()


class _CodeOptimizer:
    def __init__(
        self, scene: SplatScene, dictionary: Tensor, logits: Tensor, candidates: Tensor
    ) -> None:
        self._scene, self.candidates = scene, candidates
        self.dictionary, self.logits = (
            Parameter(values, torch.zeros_like(values), torch.zeros_like(values))
            for values in (dictionary, logits)
        )

    def step(self, masks: _Masks, decay: float, key: int) -> None:
        if len(masks.pixels) == 0:
            return
        scene, kernels, camera = self._scene, self._scene.kernels, masks.camera
        pixels, numbers = masks.sample(key)
        frame = scene.frame(camera)
        rows, splats, tiles = frame.rows, frame.splats, frame.band.tiles
        with torch.enable_grad():
            logits = self.logits.values.index_select(0, rows).requires_grad_()
            indices, shares = codes_of(logits, self.candidates.index_select(0, rows))
        image = kernels.blend_codes(splats, tiles, Codes(indices, shares.detach()), ATOMS)

        with torch.enable_grad():
            picked = image.flatten(1).index_select(1, pixels).requires_grad_()
            atoms = self.dictionary.values.detach().requires_grad_()
            # Where little is drawn a cosine's gradient has no bound, and no meaning.
            weights = masks.confidence[numbers] * picked.detach().sum(dim=0)
            loss = (weights * cosine_loss(picked, atoms, masks.table, numbers)).mean()
            d_picked, d_atoms = torch.autograd.grad(loss, [picked, atoms])
        image.zero_().flatten(1).index_copy_(1, pixels, d_picked)
        d_shares = kernels.blend_codes_backward(splats, tiles, indices, image)
        (d_logits,) = torch.autograd.grad(shares, logits, d_shares)
        kernels.adam(
            self.logits, rows, d_logits, torch.full((CANDIDATES,), decay * LOGIT_RATE), _BETAS
        )
        d_atoms[NOTHING].zero_()
        kernels.adam_touched(self.dictionary, d_atoms.contiguous(), decay * DICTIONARY_RATE, _BETAS)
