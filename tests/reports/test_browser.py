"""The report in headless Chromium, at the widths of a desktop, a tablet and a phone."""

import json
import os
import re
import shutil
import subprocess
from functools import partial
from html import unescape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from tests.reports.pages import CLASSES, INJECTION_TEXT

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),  # Chromium requires it as root.
]


def measure_layout(page, directory):
    """Return the results of measure.html for `page`, by viewport width. The CSP is removed: it would hide requests."""
    (directory / "report.html").write_text(re.sub(r"<meta http-equiv[^>]*>", "", page), encoding="utf-8")
    shutil.copy(Path(__file__).with_name("measure.html"), directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/measure.html"
        command = [CHROMIUM, *CHROMIUM_FLAGS, f"--user-data-dir={directory / 'profile'}", "--dump-dom", url]
        try:
            result = subprocess.run(command, capture_output=True, check=True, timeout=120, encoding="utf-8")
        finally:
            server.shutdown()
    return json.loads(unescape(re.search(r"<body>(.*)</body>", result.stdout, re.DOTALL)[1]))


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_report_has_no_layout_errors_requests_or_unescaped_names(page, tmp_path):
    viewports = measure_layout(page, tmp_path)
    assert {width: viewport["errors"] for width, viewport in viewports.items()} == {"1200": [], "780": [], "360": []}
    for viewport in viewports.values():
        assert (viewport["requests"], viewport["scripts"]) == ([], 0)
        assert all(
            name in viewport["text"] for name in (*CLASSES, f"record {INJECTION_TEXT}test", f"lead {INJECTION_TEXT}")
        )
