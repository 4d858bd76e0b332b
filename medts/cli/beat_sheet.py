"""Render ten seconds of a delineated recording as an SVG image, with a strip of ECG paper for each lead."""

import base64
from xml.etree import ElementTree

from medts.inference.beats import extract_wave_table
from medts.inference.delineation import Analysis
from medts.inference.usability import State, get_state_intervals
from medts.reports.drawing import sanitise_label
from medts.reports.ecg_paper import plot_ecg_strip
from medts.schemas import ANNOTATED
from medts.signals.recording import MILLIVOLTS
from medts.signals.waves import Wave

DURATION_S = 10
SVG_NAMESPACE = "http://www.w3.org/2000/svg"


def render_beat_sheet(analysis: Analysis, start_s: float = 0) -> str:
    """Return an SVG of `DURATION_S` of the raw signal from `start_s`, moved back if it would pass the end."""
    stream = analysis.stream
    sample_count = min(round(DURATION_S * stream.rate_hz), stream.samples)
    start_index = round(min(max(0, start_s * stream.rate_hz), stream.samples - sample_count))
    strips = []
    for lead, unit, signal in zip(
        stream.channels, stream.units, stream.load(start_index, start_index + sample_count), strict=True
    ):
        waves = _get_lead_annotations(analysis, lead)
        strips.append(
            plot_ecg_strip(
                signal, stream.rate_hz, {sanitise_label(lead): waves}, start_index / stream.rate_hz, unit == MILLIVOLTS
            )
        )
    return _stack_svgs(strips)


def _get_lead_annotations(analysis: Analysis, lead: str) -> list[Wave]:
    """Return the waves of `lead`, and its analysed intervals as `ANNOTATED` spans. The plot is grey outside these."""
    waves = [Wave(lead, *row) for row in extract_wave_table(analysis.beats.filter(lead=lead)).iter_rows()]
    for start_s, stop_s, state in get_state_intervals(analysis.states[lead], analysis.stream.duration_s):
        if state == State.ANALYSED:
            waves.append(Wave(lead, ANNOTATED, start_s, None, stop_s))
    return waves


def _stack_svgs(data_urls: list[str]) -> str:
    """Stack the SVG images in `data_urls` vertically, without scaling."""
    elements = [ElementTree.fromstring(base64.b64decode(url.partition(",")[2])) for url in data_urls]
    max_width = y_offset = 0.0
    for element in elements:
        width, height = map(float, element.attrib["viewBox"].split()[2:])
        element.attrib |= {"y": f"{y_offset:g}", "width": f"{width:g}", "height": f"{height:g}"}
        max_width, y_offset = max(max_width, width), y_offset + height
    sheet = ElementTree.Element(
        f"{{{SVG_NAMESPACE}}}svg",
        width=f"{max_width:g}pt",
        height=f"{y_offset:g}pt",
        viewBox=f"0 0 {max_width:g} {y_offset:g}",
    )
    sheet.extend(elements)
    ElementTree.register_namespace("", SVG_NAMESPACE)
    return ElementTree.tostring(sheet, encoding="unicode")
