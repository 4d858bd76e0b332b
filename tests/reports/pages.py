"""User-defined strings that the report must escape, and functions that parse a rendered report."""

import base64
import re
from html import unescape
from xml.etree import ElementTree

from medts.stages import report

MARKUP = '"><img src=/leak><script>alert(1)</script>'
FORMULA = "=SUM(A1)"
MATHTEXT = "$\\frac{a$"
INJECTION_TEXT = FORMULA + MARKUP + MATHTEXT
LONG_NAME = "atrial_fibrillation_" * 5
CLASSES = (MARKUP, FORMULA + MATHTEXT, LONG_NAME)
ISSUES = [
    {"record": "a.edf", "check": "flat", "action": "excluded", "detail": "Cz is flat"},
    {"record": "b.edf", "check": "flat", "action": "excluded", "detail": "Cz is flat"},
    {"record": "b.edf", "check": "rate", "action": "excluded", "detail": "the rate is 12 Hz"},
    {"record": INJECTION_TEXT, "check": "rate", "action": "excluded", "detail": "the rate is 7 Hz"},
    {"record": LONG_NAME, "check": "clipped", "action": "noted", "detail": f"2% of {INJECTION_TEXT} is clipped"},
    {"record": None, "check": "sheet", "action": "excluded", "detail": "row 9 has no file"},
    {"record": None, "check": "subject", "action": "noted", "detail": "The index names no subject."},
]


def render_report(workspace):
    """Run the report stage in `workspace`, and return the HTML."""
    report.run(workspace)
    return (workspace.reports / "index.html").read_text(encoding="utf-8")


def extract_text(html):
    """Return the text content of `html`, with whitespace collapsed."""
    return " ".join(unescape(re.sub(r"<[^>]*>", "", html)).split())


def parse_svg(data_url):
    return ElementTree.fromstring(base64.b64decode(data_url.partition(",")[2]))


def extract_images(html):
    """Return the parsed SVG of each image in `html`, by its alt text."""
    return {alt: parse_svg(url) for url, alt in re.findall(r'<img src="([^"]*)" alt="([^"]*)"', html)}
