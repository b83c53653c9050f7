"""A Comparison as one HTML file, with no scripts."""

import base64
import io
import json
from collections.abc import Sequence
from html import escape

from PIL import Image
from torch import Tensor

from impasto.run.pictures import as_pixels
from impasto.train.evaluation.comparison import Comparison

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_CURVES = (
    ("step", "psnr", "Training PSNR by step"),
    ("seconds", "psnr", "Training PSNR by second"),
    ("step", "gaussians", "Gaussians by step"),
)
_WIDTH, _HEIGHT, _TICKS = 340, 200, 4
_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em; color: #222; background: #fff }
div { overflow-x: auto } table { border-collapse: collapse }
td, th { padding: .25em .8em; text-align: right; border-bottom: 1px solid #ddd }
td:first-child, th:first-child { text-align: left }
.pictures { table-layout: fixed; width: 100% } img { width: 100% }
.pictures td, .pictures th { padding: 2px; border: 0; overflow-wrap: anywhere }
.pictures td, .pictures th { text-align: left; vertical-align: top }
svg { width: 430px; max-width: 100%; font-size: 12px }
"""

# A photo's name, with the photo and then each run's render of it, or None where a run lacks it.
PictureRow = tuple[str, Sequence[str | None]]


def comparison_page(comparison: Comparison, pictures: Sequence[PictureRow]) -> bytes:
    names = [escape(str(run.folder)) for run in comparison.runs]
    keyed = [f'<span style="color: {_colour(n)}">■</span> {name}' for n, name in enumerate(names)]
    heading, *rows = comparison.table()
    scores = [heading, *([name, *row[1:]] for name, row in zip(keyed, rows, strict=True))]
    settings = [
        [escape(key), *(escape(json.dumps(value)) for value in values)]
        for key, values in comparison.differences.items()
    ]
    images = [
        [
            f'<img alt="" src="{own}">' * bool(own) + escape(name) * (n == 0)
            for n, own in enumerate(row)
        ]
        for name, row in pictures
    ]
    first = comparison.runs[0].evaluation
    kind = "held-out" if first.split == "test" else "training"
    scope = f"On the same {len(first.per_view)} {kind} photos."
    parts = [
        '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f"<title>Runs compared</title><style>{_STYLE}</style><h2>Scores</h2>",
        f"<p>{scope if comparison.same_views else 'Each on its own photos.'}</p>{_table(scores)}",
        "<h2>Curves</h2>",
        *(_chart(comparison, *curve) for curve in _CURVES),
        "<h2>Pictures</h2>",
        _table([["Photo", *keyed], *images], "pictures"),
        "<h2>Settings that differ</h2>",
        _table([["Setting", *keyed], *settings]) if settings else "<p>None.</p>",
    ]
    return "\n".join(parts).encode(errors="replace")


def data_url(image: Tensor) -> str:
    Image.fromarray(as_pixels(image)).save(file := io.BytesIO(), "JPEG", quality=92)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _table(rows: Sequence[Sequence[str]], kind: str = "") -> str:
    """Of cells that are HTML already."""
    lines = (
        "".join(f"<td>{cell}</td>" if n else f"<th>{cell}</th>" for cell in row)
        for n, row in enumerate(rows)
    )
    return (
        f'<div><table class="{kind}">{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
    )


def _chart(comparison: Comparison, across: str, up: str, title: str) -> str:
    curves = [[(p[across], p[up]) for p in run.curve if up in p] for run in comparison.runs]
    if not any(curves):
        return ""
    xs, ys = zip(*(point for curve in curves for point in curve), strict=True)
    right, low, span = max(xs) or 1, min(ys), max(ys) - min(ys) or 1
    parts = [f'<text y="-12" font-weight="bold">{title}</text>']
    for share in (n / _TICKS for n in range(_TICKS + 1)):
        y = _HEIGHT * (1 - share)
        parts += [
            f'<path d="M0 {y}H{_WIDTH}" stroke="#ddd"/>',
            f'<text x="-6" y="{y + 4}" text-anchor="end">{_label(low + share * span)}</text>',
            f'<text x="{share * _WIDTH}" y="{_HEIGHT + 18}" text-anchor="middle">'
            f"{_label(share * right)}</text>",
        ]
    for number, curve in enumerate(curves):
        places = (
            f"{_WIDTH * x / right:.1f},{_HEIGHT * (1 - (y - low) / span):.1f}" for x, y in curve
        )
        parts.append(
            f'<polyline points="{" ".join(places)}" fill="none" stroke="{_colour(number)}" '
            'stroke-width="2"/>'
        )
    return f'<svg viewBox="-65 -35 {_WIDTH + 90} {_HEIGHT + 65}">{"".join(parts)}</svg>'


def _label(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
