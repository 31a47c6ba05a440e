"""As much of the Hugging Face Hub as its client needs, in memory, on loopback."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import huggingface_hub.hf_api
import pytest
from huggingface_hub import constants

from lmlang.hub import hub_file

TOKEN = "hf_standin_token"
LARGE_FILES = (".safetensors", ".parquet")  # as in the Hub's default .gitattributes


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)  # sha to files, oldest first

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[sha1(repr((len(self.commits), files)).encode())] = files
        return self


def sha1(content):
    return hashlib.sha1(content).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs, self.requests = {}, {}, []
        self.refuses = lambda method, path: False

    def publish(self, name, content, private=False):
        """From files by name, or from a folder."""
        if not isinstance(content, dict):
            paths = filter(Path.is_file, Path(content).rglob("*"))
            content = {path.relative_to(content).as_posix(): path.read_bytes() for path in paths}
        return self.repos.setdefault(name, Repo(private)).commit(content)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for key, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(key.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def handle_any(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append((self.command, path))
        known = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if hub.refuses(self.command, path):
            return self.reply({"error": "storage is full"}, 400)
        if self.command == "PUT":
            hub.blobs[path.removeprefix("/blobs/")] = body
            return self.reply({})
        if self.command == "POST" and not known:
            return self.reply({"error": "Invalid credentials"}, 401)
        if path == "/api/validate-yaml":
            return self.reply({})
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            status = 409 if name in hub.repos else 200
            if status == 200:
                private = asked.get("visibility") == "private" or asked.get("private", False)
                hub.publish(name, {".gitattributes": b""}, private)
            return self.reply({"url": f"{hub.url}/{name}"}, status)
        parts = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+?)(?:\.git)?(?:/(.*))?", path)
        repo = hub.repos.get(parts[1]) if parts else None
        if repo is None or (repo.private and not known):
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        action, revision, name = [*(parts[2] or "revision/main").split("/", 2), ""][:3]
        if action in ("preupload", "info", "commit"):
            return self.reply(getattr(self, action)(repo, parts[1], body))
        sha = repo.head if revision == "main" else revision
        if sha not in repo.commits:
            return self.reply({}, 404, X_Error_Code="RevisionNotFound")
        files = repo.commits[sha]
        if action == "revision":
            siblings = [{"rfilename": file} for file in files]
            return self.reply(
                {"id": parts[1], "sha": sha, "private": repo.private, "siblings": siblings}
            )
        if action == "tree":
            inside = {file: data for file, data in files.items() if file.startswith(name)}
            return self.reply(
                [
                    {"type": "file", "path": file, "size": len(data), "oid": sha1(data)}
                    for file, data in inside.items()
                ]
            )
        if name not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=sha)
        return self.reply(files[name], ETag=f'"{sha1(files[name])}"', X_Repo_Commit=sha)

    do_GET = do_HEAD = do_POST = do_PUT = handle_any

    def preupload(self, _repo, _name, body):
        paths = [file["path"] for file in json.loads(body)["files"]]
        modes = ("lfs" if path.endswith(LARGE_FILES) else "regular" for path in paths)
        return {
            "files": [
                {"path": path, "uploadMode": mode, "shouldIgnore": False}
                for path, mode in zip(paths, modes, strict=True)
            ]
        }

    def info(self, _repo, _name, body):
        """Git LFS's batch call."""
        return {
            "objects": [
                blob | {"actions": {"upload": {"href": f"{self.server.url}/blobs/{blob['oid']}"}}}
                for blob in json.loads(body)["objects"]
            ]
        }

    def commit(self, repo, name, body):
        files = dict(repo.files)
        for line in map(json.loads, body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.server.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        sha = repo.commit(files).head
        return {"commitOid": sha, "commitUrl": f"{self.server.url}/{name}/commit/{sha}"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The real client, with its own cache and token, talking to a `Hub` and to nothing else."""
    server = Hub()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    settings = {
        "ENDPOINT": server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_CACHE": str(tmp_path / "hub-cache"),
        "HF_TOKEN_PATH": str(tmp_path / "no-token"),
    }
    for key, value in settings.items():
        monkeypatch.setattr(constants, key, value)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", server.url)
    monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # it keeps its first endpoint
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    strays = []

    def only_here(request):
        if not str(request.url).startswith(f"{server.url}/"):
            strays.append(request.url)
            raise RuntimeError(f"a request for {request.url} was stopped")

    huggingface_hub.close_session()
    huggingface_hub.get_session().event_hooks["request"].insert(0, only_here)
    yield server
    huggingface_hub.close_session()
    hub_file.cache_clear()
    server.shutdown()
    server.server_close()
    assert not strays, strays
