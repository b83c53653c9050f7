"""Finds the folder that holds a model, and downloads it only if the cache lacks it."""

import json
from pathlib import Path

REVISIONS = {
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "facebook/sam2.1-hiera-tiny": "de431c4043854a71d8101e17995dfe596bf101a5",
}

_ANSWER_SECONDS = 5.0
_CONFIG, _WEIGHTS, _INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_PROCESSORS = ("preprocessor_config.json", "processor_config.json")
_VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")


class HubUnreachableError(Exception):
    pass


def folder_of(name: str, *, with_processor: bool) -> Path:
    """For a folder's name or a name on the Hugging Face hub. A ValueError says what it lacks."""
    folder = Path(name) if Path(name).is_dir() else _from_hub(name, with_processor)
    if lacking := _lacking(folder, with_processor):
        raise ValueError(f"it has no {lacking}")
    return folder


def _from_hub(name: str, with_processor: bool) -> Path:
    import huggingface_hub as hub

    revision = REVISIONS.get(name)
    try:
        config = hub.try_to_load_from_cache(name, _CONFIG, revision=revision)
    except hub.errors.HFValidationError as error:  # no name on the hub has this form
        raise ValueError("there is no such folder") from error
    if isinstance(config, str) and not _lacking(Path(config).parent, with_processor):
        return Path(config).parent
    try:  # a download tries again for most of a minute, and this asks once
        hub.HfApi().model_info(name, revision=revision, timeout=_ANSWER_SECONDS)
    except hub.errors.HfHubHTTPError:
        raise
    except Exception as error:  # of whichever HTTP library this version of the hub's client uses
        raise HubUnreachableError(error) from error
    # The weights come last, so a download that was interrupted never passes for a whole one.
    for wanted in (["*.json", "*.txt", "*.model"], [_WEIGHTS, "model-*.safetensors"]):
        folder = hub.snapshot_download(
            name, revision=revision, allow_patterns=wanted, ignore_patterns="*/*"
        )
    return Path(folder)


def _lacking(folder: Path, with_processor: bool) -> str | None:
    if not (folder / _CONFIG).is_file():
        return _CONFIG
    weights = [_WEIGHTS]
    if (folder / _INDEX).is_file() and not (folder / _WEIGHTS).is_file():
        weights = list(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())
    # transformers would unpickle a shard of any other kind, whatever it was asked to use.
    if not all(name.endswith(".safetensors") and (folder / name).is_file() for name in weights):
        return "weights in safetensors"
    if with_processor and not any((folder / name).is_file() for name in _PROCESSORS):
        return _PROCESSORS[0]
    # Given no vocabulary, transformers makes a tokeniser to which every word is unknown.
    reads_text = with_processor and "text_config" in json.loads((folder / _CONFIG).read_bytes())
    if reads_text and not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
        return "tokeniser"
    return None
