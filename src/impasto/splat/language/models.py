"""Loads pretrained models through transformers, by hub name or from a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from impasto.core.errors import ImpastoError


def require_transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise ImpastoError(
            "This needs transformers, from the language extra: `pip install transformers`."
        ) from error
    return transformers


def full_name(name: str) -> str:
    """A folder's name must still find it from somewhere else."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


@contextmanager
def loading(name: str, use: str) -> Iterator[Any]:
    """Yields transformers, kept quiet, and turns its failures into a message."""
    transformers = require_transformers()
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except ImpastoError:
        raise
    except Exception as error:  # the hub, the files and each model's code all have their own kinds
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise ImpastoError(
            f"Cannot load the {use} {name}: {cause}. Give a name on the Hugging Face hub, or a "
            "folder that holds the model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def pretrained(kind: Any, name: str, device: torch.device, **options: Any) -> Any:
    """From safetensors alone, which cannot run code, and with every weight present."""
    model, found = kind.from_pretrained(
        name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
    )
    if found["missing_keys"]:
        raise ValueError(f"it has no weights for {min(found['missing_keys'])}")
    return model.to(device).eval().requires_grad_(False)
