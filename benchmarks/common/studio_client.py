"""Starts `impasto studio`, and asks it things as its page does."""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit


class RunningStudio:
    def __init__(self, folder: Path, *flags: str) -> None:
        command = [sys.executable, "-m", "impasto", "studio", str(folder), "--port", "0", *flags]
        self.folder = folder
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout is not None
        found = re.search(r"http://\S+", self.process.stdout.readline())
        if found is None:
            raise RuntimeError(f"{command} opened no studio")
        self.address = found[0]

    def close(self) -> None:
        """As Ctrl-C does."""
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[HTTPResponse, bytes]:
        """A path that starts with a slash leaves out the secret."""
        parts = urlsplit(self.address)
        with closing(HTTPConnection(parts.netloc)) as connection:
            target = path if path.startswith("/") else parts.path + path
            connection.request(method, target, body, dict(headers or {}))
            response = connection.getresponse()
            return response, response.read()

    def ask(self, method: str, path: str, value: object = None) -> Any:
        body = None if value is None else json.dumps(value).encode()
        return json.loads(self.request(method, quote(path), body)[1])

    def upload(self, title: str, files: Mapping[str, bytes], seconds: float = 60) -> str:
        declared = [{"name": name, "size": len(content)} for name, content in files.items()]
        new = {"title": title, "seconds": seconds, "files": declared}
        name: str = self.ask("POST", "projects", new)["name"]
        for index, content in enumerate(files.values()):
            self.request("PUT", quote(f"projects/{name}/files/{index}"), content)
        return name

    def projects(self) -> dict[str, dict[str, Any]]:
        return {project["name"]: project for project in self.ask("GET", "projects")["projects"]}
