"""Loading models, with a stand-in for the hub on loopback."""

import hashlib
import http.server
import json
import shutil
import socket
from pathlib import Path

import pytest
import safetensors.torch
import torch
from huggingface_hub import constants

from impasto import EmbedOptions, ImpastoError
from impasto.splat.language.encoding import Encoder
from impasto.splat.language.hub import REVISIONS
from support.models import tiny_clip
from support.viewer.tunnel import serving

CPU, LATEST = torch.device("cpu"), "a" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    """Every name and revision holds the files of one folder."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.asked.append(path)
        commit = next((part for part in path.split("/") if len(part) == 40), LATEST)
        files = {file.name: file.read_bytes() for file in self.server.folder.iterdir()}
        if "/tree/" in path:
            listed = [
                {"type": "file", "path": name, "size": len(data), "oid": _digest(data)}
                for name, data in files.items()
            ]
            body = json.dumps(listed).encode()
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "a/b", "sha": commit, "siblings": siblings}).encode()
        else:
            body = files[Path(path).name]
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", _digest(body))
        self.send_header("X-Repo-Commit", commit)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def _digest(data):
    return hashlib.blake2s(data, digest_size=20).hexdigest()


@pytest.fixture
def clip(tmp_path):
    return Path(tiny_clip(tmp_path / "clip"))


@pytest.fixture
def use_hub(tmp_path, monkeypatch):
    """Points the hub's client, with an empty cache, at a port. No other host can be looked up."""
    look_up = socket.getaddrinfo

    def on_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return look_up(host, *arguments, **options)

    def use(port):
        address = f"http://127.0.0.1:{port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    return use


@pytest.fixture
def hub(clip, use_hub):
    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)) as server:
        server.folder, server.asked = clip, []
        use_hub(server.server_port)
        yield server


def words(name):
    return Encoder(str(name), CPU).of_texts(["a vase", "dog"])


@pytest.mark.parametrize("name", [EmbedOptions.encoder, "someone/clip"])
def test_a_model_is_downloaded_once_and_then_needs_no_network(hub, clip, name):
    for unwanted in ("modeling.py", "pytorch_model.bin"):
        (clip / unwanted).write_text("")
    assert torch.equal(words(name), words(clip))
    downloads = [path.split("/")[-2:] for path in hub.asked if "/resolve/" in path]
    assert {revision for revision, _ in downloads} == {REVISIONS.get(name, LATEST)}
    assert {Path(file).suffix for _, file in downloads} == {".json", ".safetensors"}
    hub.asked.clear()
    assert torch.equal(words(name), words(clip)) and hub.asked == []


def test_both_default_models_are_pinned():
    assert set(REVISIONS) == {EmbedOptions.encoder, EmbedOptions.segmenter}


@pytest.mark.parametrize("lost", ["model.safetensors", "tokenizer.json"])
def test_a_partly_cached_model_is_completed(hub, clip, tmp_path, lost):
    words("someone/clip")
    next((tmp_path / "cache").rglob(lost)).unlink()
    assert torch.equal(words("someone/clip"), words(clip))


@pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
def test_an_absent_model_fails_after_one_attempt(use_hub, monkeypatch, silent):
    attempts, connect = [], socket.create_connection

    def counted(*arguments, **options):
        attempts.append(arguments)
        return connect(*arguments, **options)

    monkeypatch.setattr(socket, "create_connection", counted)
    monkeypatch.setattr("impasto.splat.language.hub._ANSWER_SECONDS", 0.1)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if silent:
            port.listen()
        use_hub(port.getsockname()[1])
        with pytest.raises(ImpastoError, match=r"not on this machine, .* cannot be reached"):
            words(EmbedOptions.encoder)
    assert len(attempts) == 1


def test_a_folder_from_another_machine_is_not_sought_on_the_hub(hub, tmp_path):
    with pytest.raises(ImpastoError, match="no such folder"):
        words(tmp_path / "gone")
    assert hub.asked == []


def change(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def test_a_models_own_code_is_never_run_or_offered(hub, clip, tmp_path, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", tmp_path / "modules")
    (clip / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    change(clip / "config.json", model_type="own", auto_map=classes)
    with pytest.raises(ImpastoError) as refusal:
        words(clip)
    assert not (tmp_path / "ran").exists() and refusal.match("code of its own")


@pytest.mark.parametrize(
    "fields",
    [
        {"attn_implementation": "someone/kernel"},
        {"vision_config": {"_attn_implementation_internal": "someone/kernel"}},
        {"quantization_config": {"quant_method": "mxfp4"}},
        {"transformers_weights": "adapter_model.bin"},
        {"trust_remote_code": True},
    ],
)
def test_settings_that_lead_to_code_are_refused(hub, clip, fields):
    change(clip / "config.json", **fields)
    with pytest.raises(ImpastoError, match="which can run code"):
        words(clip)


def test_pickled_weights_are_refused_under_any_name(hub, clip):
    weights = safetensors.torch.load_file(clip / "model.safetensors")
    torch.save(weights, clip / "pytorch_model.bin")
    shutil.move(clip / "model.safetensors", clip / "shard.safetensors")
    with pytest.raises(ImpastoError, match="no weights in safetensors"):
        words(clip)

    def index(shard):
        fields = {"metadata": {}, "weight_map": dict.fromkeys(weights, shard)}
        (clip / "model.safetensors.index.json").write_text(json.dumps(fields))

    index("pytorch_model.bin")
    with pytest.raises(ImpastoError, match="no weights in safetensors"):
        words(clip)
    index("shard.safetensors")
    assert words(clip).shape == (2, 12)
    (clip / "adapter_config.json").write_text("{}")
    with pytest.raises(ImpastoError, match="adapter"):
        words(clip)


def test_a_text_model_without_its_vocabulary_is_refused(clip):
    (clip / "tokenizer.json").unlink()
    with pytest.raises(ImpastoError, match="no tokeniser"):
        words(clip)
