"""Loads pretrained models through transformers, by hub name or from a folder.

A run from someone else names its encoder, so nothing in a model's files is trusted to run code.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from impasto.core.errors import ImpastoError
from impasto.core.system.libraries import require
from impasto.splat.language.hub import HubUnreachableError, folder_of

FILES_ONLY = {"local_files_only": True, "trust_remote_code": False}  # for every `from_pretrained`

# Each of these can have transformers fetch a kernel from the hub, unpickle a file, or load another
# model on the configuration's own terms. trust_remote_code=False does not cover them.
_CODE_SETTINGS = re.compile(
    r"_?(attn|experts)_implementation(_internal)?|quantization_config|transformers_weights"
    r"|trust_remote_code"
)
_HARMLESS_VALUES = (None, False, "eager", "sdpa")


def require_transformers() -> Any:
    require("transformers")
    import transformers

    return transformers


def full_name(name: str) -> str:
    """A folder's name must still find it from somewhere else."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


@contextmanager
def loading(name: str, use: str, *, with_processor: bool = False) -> Iterator[tuple[Any, Path]]:
    """Yields transformers, kept quiet, and the model's folder. Failures become a message."""
    transformers = require_transformers()
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        folder = folder_of(name, with_processor=with_processor)
        if (folder / "adapter_config.json").exists():
            raise ValueError("it is an adapter, which may name other weights")
        _refuse_code(transformers.PreTrainedConfig.get_config_dict(folder, **FILES_ONLY)[0])
        yield transformers, folder
    except ImpastoError:
        raise
    except HubUnreachableError as error:
        raise ImpastoError(
            f"Cannot load the {use} {name}: it is not on this machine, and the Hugging Face hub "
            f"cannot be reached ({_brief(error)}). Run this once while online, or copy the model "
            "from another machine's Hugging Face cache."
        ) from error
    except Exception as error:  # the hub, the files and each model's code all have their own kinds
        raise ImpastoError(
            f"Cannot load the {use} {name}: {_brief(error)}. Give a name on the Hugging Face hub, "
            "or a folder that holds the model."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _brief(error: Exception) -> str:
    text = " ".join(str(error).split())
    if "trust_remote_code=True" in text:  # advice that a user of impasto cannot follow
        return "it needs code of its own, which impasto never runs"
    return text[:300].rstrip(".")


def _refuse_code(settings: Any) -> None:
    if isinstance(settings, list):
        for item in settings:
            _refuse_code(item)
    elif isinstance(settings, dict):
        for key, value in settings.items():
            if _CODE_SETTINGS.fullmatch(key) and value not in _HARMLESS_VALUES:
                raise ValueError(f'its configuration sets "{key}", which can run code')
            _refuse_code(value)


def pretrained(kind: Any, folder: Path, device: torch.device, **options: Any) -> Any:
    """From safetensors alone, which cannot run code, and with every weight present."""
    model, found = kind.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        output_loading_info=True,
        **FILES_ONLY,
        **options,
    )
    if found["missing_keys"]:
        raise ValueError(f"it has no weights for {min(found['missing_keys'])}")
    return model.to(device).eval().requires_grad_(False)
