"""The common Matplotlib style, and deterministic rendering of a figure as a self-contained SVG."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, cast

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

FOREGROUND_COLOUR = "#1c2430"
MUTED_COLOUR = "#5d6877"
GUIDELINE_COLOUR = "#d5dae1"
SERIES_COLOURS = ("#1f6fb2", "#d9730d", "#1b8a6b", "#a8509b", "#c23b3b", "#7a6a2c", "#4ba6c9", "#59616e")
WAVE_COLOURS = {"P": SERIES_COLOURS[0], "QRS": SERIES_COLOURS[1], "T": SERIES_COLOURS[2]}
THIRD_WIDTH_IN, QUARTER_WIDTH_IN = 3.5, 2.6
"""Figure widths in inches for rows of three and of four figures."""
MAX_LABEL_LENGTH = 26
FONT_FAMILY = "-apple-system, 'Segoe UI', Arial, sans-serif"

RC_PARAMS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "medts",
    "text.parse_math": False,  # A user-defined label may contain dollar signs.
    "font.size": 9,
    "text.color": FOREGROUND_COLOUR,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "axes.titley": 1.0,
    "axes.labelcolor": MUTED_COLOUR,
    "axes.edgecolor": GUIDELINE_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GUIDELINE_COLOUR,
    "ytick.color": GUIDELINE_COLOUR,
    "xtick.labelcolor": MUTED_COLOUR,
    "ytick.labelcolor": MUTED_COLOUR,
    "lines.linewidth": 1.4,
    "lines.solid_capstyle": "butt",
    "path.simplify_threshold": 0.25,
}


def render_svg[**P](plot_function: Callable[P, Axes]) -> Callable[P, str]:
    """Decorate `plot_function` to return its figure as an SVG data URL. `RC_PARAMS` replaces any matplotlibrc."""

    @wraps(plot_function)
    def render_figure(*args: P.args, **kwargs: P.kwargs) -> str:
        buffer = io.StringIO()
        with mpl.rc_context(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser renders the text with its fonts.
            mpl.rcdefaults()
            mpl.rcParams.update(RC_PARAMS)
            figure = cast(Figure, plot_function(*args, **kwargs).figure)
            figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        svg = re.sub(r"(<text [^>]*font-family: )[^;\"]*", rf"\1{FONT_FAMILY}", buffer.getvalue())
        svg = re.sub(r'<path d="[^"]*"', _minify_path, svg)
        return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()

    return render_figure


def _minify_path(path_match: re.Match[str]) -> str:
    """Truncate the coordinates in `path_match` to two decimals, and remove its line breaks."""
    return re.sub(r"(?<=\.\d\d)\d+|\n", "", path_match[0])


def create_axes(
    width_in: float = THIRD_WIDTH_IN, height_in: float = 2.5, left_margin_in: float = 0.6, **properties: Any
) -> Axes:
    """Create a figure of `width_in` by `height_in` inches, and return its axes with `properties` set.

    The default width fits a phone screen. `left_margin_in` and the other margins are fixed, because automatic layout
    would double the rendering time.
    """
    figure = Figure(figsize=(width_in, height_in))
    bottom_margin_in = 0.48 if "xlabel" in properties else 0.05
    width_fraction = 1 - (left_margin_in + 0.15) / width_in
    height_fraction = 1 - (bottom_margin_in + 0.3) / height_in
    axes = figure.add_axes((left_margin_in / width_in, bottom_margin_in / height_in, width_fraction, height_fraction))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes.xaxis.set_label_coords(0.5, -0.29 / (height_in * height_fraction))
    axes.yaxis.set_label_coords(-0.43 / (width_in * width_fraction), 0.5)
    axes.set(**properties)
    return axes


def assign_colours(names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to a distinct colour; return an empty mapping if they outnumber `SERIES_COLOURS`."""
    if len(names) > len(SERIES_COLOURS):
        return {}
    return dict(zip(names, SERIES_COLOURS, strict=False))


def sanitise_label(text: str) -> str:
    """Truncate `text` to `MAX_LABEL_LENGTH`, and replace non-printable characters, which SVG cannot represent."""
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    if len(printable_text) <= MAX_LABEL_LENGTH:
        return printable_text
    return printable_text[: MAX_LABEL_LENGTH - 1] + "…"


def subsample_indices(row_count: int, max_count: int) -> NDArray[np.intp]:
    """Return at most `max_count` evenly spaced indices below `row_count`."""
    return np.linspace(0, row_count - 1, min(row_count, max_count)).astype(np.intp)
