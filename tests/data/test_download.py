import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from repro import DataUnavailable, ReproError, fetch
from repro.data import download

BODY = b"text,label\n" * 20_000
SHA = hashlib.sha256(BODY).hexdigest()


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.hits += 1
        if self.path == "/gone":
            self.send_error(404)
            return
        body = b"<html>Sign in</html>" if self.path == "/portal" else BODY
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if self.path == "/cut" else body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.hits, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_once_and_reports_on_standard_error(server, capsys):
    for _ in range(2):
        assert fetch("set/a.csv", f"{server.url}/a", SHA).read_bytes() == BODY
    assert server.hits == 1
    assert capsys.readouterr() == ("", "Downloading set/a.csv\n")


def test_a_damaged_cache_is_downloaded_again(server):
    fetch("a.csv", f"{server.url}/a", SHA).write_bytes(b"damaged")
    assert fetch("a.csv", f"{server.url}/a", SHA).read_bytes() == BODY


def test_the_data_folder_comes_first_and_is_verified(server, tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_DATA", str(tmp_path))
    fetch("a.csv", f"{server.url}/a", SHA)
    (tmp_path / "a.csv").write_bytes(BODY)
    assert fetch("a.csv", f"{server.url}/a", SHA) == tmp_path / "a.csv"

    (tmp_path / "a.csv").write_bytes(BODY.replace(b"\n", b"\r\n"))
    with pytest.raises(ReproError, match="not the pinned file") as caught:
        fetch("a.csv", f"{server.url}/a", SHA)
    assert not isinstance(caught.value, DataUnavailable)
    assert server.hits == 1


@pytest.mark.parametrize("path", ["/gone", "/portal", "/cut"])
def test_a_failed_download_leaves_nothing_and_gives_the_cure(server, cache, path):
    with pytest.raises(DataUnavailable) as caught:
        fetch("set/a.csv", server.url + path, SHA)
    message = str(caught.value)
    assert server.url + path in message and "REPRO_DATA" in message and "\n" not in message
    assert not [file for file in cache.rglob("*") if file.is_file()]


def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr(download, "PATIENCE", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(DataUnavailable, match="timed out"):
        fetch("a.csv", f"http://127.0.0.1:{silent.getsockname()[1]}/a", SHA)
