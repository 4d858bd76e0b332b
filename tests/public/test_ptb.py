from collections import Counter

import numpy as np
import pytest

from medts.datasets.public.ptb import Ptb
from medts.datasets.source import OUTSIDE_COHORT
from medts.signals.beats import extract_beat_windows
from medts.signals.recording import Recording
from tests.public.layouts import write_physionet
from tests.public.steps import get_included_entries, read_windows


def generate_pulses(peaks, sample_count, lead_count=2):
    lead = sum(np.exp(-0.5 * ((np.arange(sample_count) - peak) / 2.5) ** 2) for peak in peaks)
    return np.tile(lead, (lead_count, 1)).astype(np.float32)


@pytest.mark.slow
def test_ptb_matches_benchmark_classes_and_beat_counts(real_data, fetch_raw, read_expected_cohort):
    raw_directory, beat_counts, class_by_subject = fetch_raw(Ptb(), real_data), Counter(), {}
    for entry in get_included_entries(Ptb().catalogue(raw_directory)):
        class_by_subject[entry.subject] = Ptb().about.classes.index(entry.label)
        if entry.subject not in ("patient005", "patient006", "patient008"):  # these lack some of their records
            windows = read_windows(Ptb(), raw_directory, entry)
            assert windows.shape[1:] == (15, 300)
            beat_counts[entry.subject] += len(windows)
    assert list(beat_counts.values()) == [370, 118, 149, 118, 165]
    assert class_by_subject.items() <= set(read_expected_cohort("ptb").select("patient", "label").rows())


def test_ptb_catalogue_excludes_other_admission_reasons(fetch_raw, tmp_path):
    reasons = ["Myocardial infarction", "Cardiomyopathy", "Healthy control", "n/a"]
    headers = {
        f"patient00{index}/s{index}.hea": f"# Reason for admission: {reason}\r\n".encode()
        for index, reason in enumerate(reasons)
    }
    write_physionet(tmp_path / "ptb", headers)
    catalogue = Ptb().catalogue(fetch_raw(Ptb(), tmp_path))
    assert [entry.label for entry in get_included_entries(catalogue)] == ["infarction", "healthy"]
    assert [(issue.check, issue.record) for issue in catalogue.findings] == [
        (OUTSIDE_COHORT, "s1"),
        (OUTSIDE_COHORT, "s3"),
    ]


@pytest.mark.parametrize(("rr_samples", "expected_reason"), [(300, None), (305, "1.22 s"), (3000, "no lead")])
def test_ptb_screen_excludes_rr_interval_longer_than_window(rr_samples, expected_reason):
    recording = Recording(generate_pulses(range(200, 2900, rr_samples), 3000), 250, ("I", "II"), ("mV", "mV"))
    reason = Ptb(benchmark_cohort=True).screen(recording.stream())
    if expected_reason is None:
        assert reason is None
    else:
        assert expected_reason in reason


def test_beat_windows_centres_clips_and_pads_beats():
    peaks = np.arange(150, 2000, 200)
    signal = generate_pulses(peaks, 1991, lead_count=3)
    signal[2] = 0
    starts, windows = extract_beat_windows(signal, 250, 300)
    assert starts.tolist() == (peaks - 100).tolist()
    assert windows[:-1, 0].argmax(axis=1).tolist() == [150] * 9
    assert np.flatnonzero(windows[0, 0])[[0, -1]].tolist() == [50, 249]
    assert np.flatnonzero(windows[-1, 0])[[0, -1]].tolist() == [79, 219]  # 141 samples; the extra zero is on the right
    assert windows[0, 0, 150] == pytest.approx((1 - signal[0].mean()) / signal[0].std(), rel=1e-5)
    assert not windows[:, 2].any()


def test_beat_windows_crops_slow_beats():
    _, windows = extract_beat_windows(generate_pulses(range(200, 3000, 400), 3000), 250, 300)
    assert windows[:, 0].argmax(axis=1).tolist() == [150] * 7


@pytest.mark.parametrize("signal", [np.zeros((2, 2000)), np.full((2, 2000), np.nan), generate_pulses([5], 10)])
def test_beat_windows_returns_empty_arrays_without_beats(signal):
    starts, windows = extract_beat_windows(signal, 250, 300)
    assert (starts.shape, windows.shape) == ((0,), (0, 2, 300))
