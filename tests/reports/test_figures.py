import numpy as np
import pytest
from matplotlib.colors import to_hex

from benchmarks.made_up import RATE_HZ, make_beats, synthesise_ecg
from medts.reports.drawing import sanitise_label
from medts.reports.ecg_paper import WAVE_BACKGROUND_COLOURS, plot_ecg_strip
from medts.reports.entropy import compute_spectral_entropy
from medts.reports.formatting import format_labelled_fraction, format_lead_name, format_name_list, format_score
from tests.reports.pages import FORMULA, MATHTEXT, parse_svg


def plot_strip_axes(signal, **options):
    """Plot `signal` without the `render_svg` decorator, and return the axes."""
    return plot_ecg_strip.__wrapped__(signal, RATE_HZ, {"Predicted": make_beats()}, **options)


def get_text(axes):
    return " ".join(text.get_text() for text in axes.texts)


def get_trace(axes, signal):
    """Return the [samples, 2] data coordinates of the line that plots `signal`."""
    return next(line for line in axes.lines if len(line.get_xdata()) == len(signal)).get_xydata()


@pytest.mark.parametrize(("amplitude_factor", "expected_mm_per_mv"), [(1, 10), (5, 5)])
def test_plot_ecg_strip_has_stated_physical_scale(amplitude_factor, expected_mm_per_mv):
    signal = amplitude_factor * synthesise_ecg()
    axes = plot_strip_axes(signal)
    trace_mm = axes.transData.transform(get_trace(axes, signal)) / axes.figure.dpi * 25.4
    assert trace_mm[RATE_HZ, 0] - trace_mm[0, 0] == pytest.approx(25)
    assert np.ptp(trace_mm[:, 1]) == pytest.approx(expected_mm_per_mv * np.ptp(signal))
    assert f" {expected_mm_per_mv} mm/mV" in get_text(axes)


@pytest.mark.parametrize(
    "signal", [1000 * synthesise_ecg(), 0 * synthesise_ecg(), np.nan * synthesise_ecg()], ids=["large", "flat", "nan"]
)
def test_plot_ecg_strip_limits_height_and_states_no_gain_when_uncalibrated(signal):
    axes = plot_strip_axes(signal, calibrated=False)
    assert get_trace(axes, signal).shape == (len(signal), 2)
    assert "not calibrated" in get_text(axes)
    assert np.ptp(axes.get_ylim()) < 50


def test_plot_ecg_strip_offsets_waves_and_ticks_by_start_time():
    axes = plot_strip_axes(synthesise_ecg(), start_s=1.5)
    tick_labels = [text for text in axes.texts if text.get_text().endswith(" s")]
    assert {text.get_text(): text.get_position()[0] // 1 for text in tick_labels} == {"2 s": 13, "3 s": 38, "4 s": 63}
    qrs_patch = next(patch for patch in axes.patches if to_hex(patch.get_facecolor()) == WAVE_BACKGROUND_COLOURS["QRS"])
    assert np.unique(qrs_patch.get_xy()[:, 0]) == pytest.approx(25 * (np.array([2.26, 2.36, 3.26, 3.36]) - 1.5))


@pytest.mark.parametrize(
    "lead_name", [FORMULA, MATHTEXT, "$x^2$", '<b a="1">&amp;', "font-family: x", ' d="1.2345"', "健康"]
)
def test_plot_ecg_strip_renders_lead_name_verbatim(lead_name):
    assert (
        lead_name
        in parse_svg(plot_ecg_strip(synthesise_ecg(), RATE_HZ, {sanitise_label(lead_name): make_beats()})).itertext()
    )


def test_compute_spectral_entropy_is_0_for_tone_and_1_for_impulse():
    tone, impulse, constant = np.sin(np.arange(256) * np.pi / 8), np.eye(256)[9], np.full(256, 3.0)
    assert compute_spectral_entropy(np.array([tone])) == pytest.approx(0, abs=1e-9)
    assert compute_spectral_entropy(np.array([impulse, constant])) == pytest.approx(1)


def test_format_score_uses_unit_of_metric():
    assert format_score(0.8454) == "84.5"
    assert format_score(-3.26, "p_onset_error_ms") == "−3.3"
    assert format_score(0.5, "log_loss") == "0.500"
    assert format_score(-1e-6, signed=True) == "+0.0"


def test_format_labelled_fraction_prefers_unit_fraction_to_percentage():
    actual = [format_labelled_fraction(fraction) for fraction in (1, 0.0625, 0.3)]
    assert actual == ["all labels", "1/16 of the labels", "30% of the labels"]


def test_format_name_list_counts_more_than_three_names():
    actual = [format_name_list("abcd"[:name_count]) for name_count in (1, 2, 3, 4)]
    assert actual == ["a", "a and b", "a, b and c", "4 others"]


def test_format_lead_name_changes_only_case_of_standard_leads():
    assert [format_lead_name(name) for name in ("avr", "MLII", "Chest")] == ["aVR", "MLII", "Chest"]
