"""A dry run reads from a server, and changes nothing there."""

import http.server
import ssl
import subprocess
import threading
import urllib.error
import urllib.request

import pytest
import torch
from support import cli, write_script

import opscope

CLIENTS = """
    import asyncio, contextlib, subprocess, sys, urllib.request, aiohttp, torch

    def plainly(method, url):
        urllib.request.urlopen(urllib.request.Request(url, method=method))

    def in_a_loop(method, url):
        async def ask():
            async with aiohttp.ClientSession() as session:
                await session.request(method, url)
        asyncio.run(ask())

    def natively(method, url):
        subprocess.run(["curl", "--silent", "--insecure", "--request", method, url])

    for client in (plainly, in_a_loop, natively):
        for method in ("GET", "PUT", "POST", "DELETE"):
            with contextlib.suppress(OSError, aiohttp.ClientError):
                client(method, f"{sys.argv[1]}/{client.__name__}")
    torch.nn.Linear(8, 8)
"""


@pytest.fixture(params=["http", "https"])
def server(request, tmp_path, monkeypatch):
    """Its address, and the requests that have reached it."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def answer(self):
            requests.append(f"{self.command} {self.path}")
            self.send_response(204)
            self.end_headers()

        do_GET = do_PUT = do_POST = do_DELETE = answer

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        monkeypatch.setenv("no_proxy", "*")
        if request.param == "https":
            key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
            command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
            subprocess.run([*command.split(), "-keyout", key, "-out", certificate], capture_output=True, check=True)
            monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, key)
            listener.socket = context.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever).start()
        yield f"{request.param}://127.0.0.1:{listener.server_port}", requests
        listener.shutdown()


def test_only_requests_that_read_arrive(server, run, tmp_path):
    url, requests = server
    done = cli("run", "--dry-run", "-o", run, write_script(tmp_path, CLIENTS), url)
    native = [] if url.startswith("https") else ["GET /natively"]
    assert requests == ["GET /plainly", "GET /in_a_loop", *native]
    assert done.stderr.count("could change files on a server") == 1


def test_a_block_holds_requests_back_only_while_it_lasts(server, run):
    url, requests = server
    opener = urllib.request.build_opener()
    with opscope.record(run, dry_run=True):
        torch.ones(4)
        opener.open(f"{url}/dry").close()
        with pytest.raises(urllib.error.URLError):
            opener.open(f"{url}/dry", b"weights")
    opener.open(f"{url}/real", b"").close()
    assert requests == ["GET /dry", "POST /real"]
