import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from tests import tiny_owlvit


@pytest.fixture(scope="session")
def owlvit_folder(tmp_path_factory):
    return tiny_owlvit.write_folder(tmp_path_factory.mktemp("hub") / "tiny-owlvit")


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = self.server.files.get(self.path.rpartition("/")[2])
        self.send_response(404 if content is None else 200)
        self.send_header("Content-Length", str(len(content or b"")))
        self.send_header("ETag", sha256(content or b"").hexdigest())
        self.send_header("X-Repo-Commit", "a" * 40)
        self.end_headers()
        return content or b""

    def do_GET(self):
        self.server.downloads += 1
        self.wfile.write(self.server.damage(self.do_HEAD()))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It serves `files` by name after `damage`, and stands in for the hub. `cache` starts empty."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.damage, server.downloads, server.cache = {}, bytes, 0, tmp_path / "cache"
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.cache / "hub"))
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(server.cache / "assets"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
