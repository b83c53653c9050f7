"""Tiny, randomly initialised models in folders, so that the real loading code runs offline."""

import json
import string

import torch
import transformers

_TOWER = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
_EYE = {**_TOWER, "image_size": 32, "patch_size": 16}


def _saved(model, folder):
    model.save_pretrained(folder)
    settings = {
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "size": {"height": 32, "width": 32},
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return str(folder)


def tiny_clip(folder):
    torch.manual_seed(0)
    letters = [*string.ascii_lowercase, "."]
    words = ["<|startoftext|>", *letters, *(f"{c}</w>" for c in letters), "<|endoftext|>"]
    transformers.CLIPTokenizer({word: n for n, word in enumerate(words)}, []).save_pretrained(
        folder
    )
    text = {**_TOWER, "vocab_size": len(words), "bos_token_id": 0, "eos_token_id": len(words) - 1}
    config = transformers.CLIPConfig(text_config=text, vision_config=_EYE, projection_dim=12)
    return _saved(transformers.CLIPModel(config), folder)


def tiny_dino(folder):
    torch.manual_seed(0)
    sizes = {name: size for name, size in _EYE.items() if name != "intermediate_size"}
    return _saved(transformers.Dinov2Model(transformers.Dinov2Config(**sizes)), folder)
