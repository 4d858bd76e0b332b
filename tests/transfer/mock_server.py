"""A loopback HTTP server that reproduces the failure modes of the datasets' servers."""

import hashlib
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from medts.transfer import download

VIRUS_SCAN_PAGE = (
    '<form id="download-form" action="https://drive.usercontent.google.com/download">'
    '<input type="hidden" name="id" value="{}"><input type="hidden" name="confirm" value="t"></form>'
)


class MockServer(ThreadingHTTPServer):
    """Serves `files` by path, with ETags and ranges, after consuming the path's `queued_responses`, one per request."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.queued_responses = defaultdict(list)
        self.requests = []

    def get_request_headers(self, path, header_name):
        """Return the value of `header_name`, or None, for each request to `path`."""
        return [headers.get(header_name) for request_path, headers in self.requests if request_path == path]


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.file_path = unquote(urlsplit(self.path).path)
        self.server.requests.append((self.file_path, self.headers))
        queue = self.server.queued_responses[self.file_path]
        respond = queue.pop(0) if queue else make_file_response()
        respond(self)

    def do_POST(self):
        self.server.last_post_body = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def write_response(self, status, body=b"", headers=None, truncate_at=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:truncate_at])

    def log_message(self, *_):
        pass


def make_file_response(truncate_at=None, supports_ranges=True, sends_etag=True):
    """Return a response that serves the requested file, and disconnects after `truncate_at` bytes."""

    def respond(handler):
        body = handler.server.files.get(handler.file_path)
        if body is None:
            return handler.write_response(404)
        etag = f'"{hashlib.sha256(body).hexdigest()[:16]}"'
        headers = {"Content-Disposition": 'attachment; filename="file"'}
        if sends_etag:
            headers["ETag"] = etag
        if not (supports_ranges and "Range" in handler.headers and handler.headers.get("If-Range", etag) == etag):
            return handler.write_response(200, body, headers, truncate_at)
        start = int(handler.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        if start >= len(body):
            return handler.write_response(416)
        headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        return handler.write_response(206, body[start:], headers, truncate_at)

    return respond


def make_response(status, body=b"", headers=None):
    return lambda handler: handler.write_response(status, body, headers)


def make_html_response(html, status=200):
    return make_response(status, html.encode(), {"Content-Type": "text/html; charset=utf-8"})


@pytest.fixture
def server(monkeypatch):
    """A running `MockServer`. Clients bypass any proxy, and retry without backoff."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "INITIAL_BACKOFF_S", 0)
    with MockServer() as mock_server:
        threading.Thread(target=mock_server.serve_forever, kwargs={"poll_interval": 0.005}, daemon=True).start()
        yield mock_server
        mock_server.shutdown()


@pytest.fixture
def drive_server(server, monkeypatch):
    """`server` as the target of every gdown request. It serves a virus-scan page, then the file `/drive/<id>`."""
    import requests

    original_send = requests.adapters.HTTPAdapter.send

    def send_to_loopback(adapter, request, **options):
        url = urlsplit(request.url)
        [file_id] = parse_qs(url.query)["id"]
        if url.path == "/uc" and not server.queued_responses["/uc"]:
            server.queued_responses["/uc"].append(make_html_response(VIRUS_SCAN_PAGE.format(file_id)))
        request.url = server.url + ("/uc" if url.path == "/uc" else f"/drive/{file_id}")
        return original_send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send_to_loopback)
    return server
