from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy.signal import lfilter

from medts.datasets.checks import Checks, Requirements
from medts.datasets.expectations import evaluate_expectations
from medts.datasets.own.folder import Folder
from medts.datasets.profiling import profile_dataset
from medts.datasets.source import Annotations, Catalogue, DatasetMetadata, Entry, Source
from medts.datasets.validation import validate_recordings
from medts.errors import DataError
from medts.signals import recording
from medts.signals.channels import match_channels
from medts.signals.preprocessing import Preprocessing
from medts.signals.quality import compute_channel_statistics
from medts.signals.recording import Recording
from medts.signals.waves import Wave
from tests.own.files import noise
from tests.signals.writers import write_wfdb

pytestmark = pytest.mark.slow  # Imports Great Expectations.


class InMemorySource(Source):
    name: str = "memory"
    task: str
    records: dict[str, Any]
    waves: dict[str, Any] = {}  # noqa: RUF012

    @property
    def about(self):
        return DatasetMetadata(title="In memory", task=self.task)

    @property
    def protocol(self):
        return Preprocessing()

    def fetch(self, raw, mirror, scratch):
        raise NotImplementedError

    def catalogue(self, raw):
        label = {name: "x" if self.task == "classification" and name != "label" else None for name in self.records}
        return Catalogue([Entry(name, name.split("#")[0], name, label[name]) for name in self.records])

    def open(self, raw, path, channels):
        if (recording_data := self.records[path]) is None:
            raise DataError(f"{path}: truncated")
        rows = match_channels(channels or recording_data.channels, recording_data.channels, path)
        names, units = (
            tuple(values[row] for row in rows) for values in (recording_data.channels, recording_data.units)
        )
        return Recording(recording_data.signal[rows], recording_data.rate_hz, names, units).stream()

    def annotations(self, raw, entry, stream):
        return Annotations(self.waves.get(entry.record, []))


def make_recording(seed, transform_lead=lambda lead: lead, **fields):
    """Return a valid two-lead recording, with `transform_lead` applied to lead II and `fields` replaced."""
    signal = lfilter([0.6], [1, -0.8], np.random.default_rng(seed).standard_normal((2, 1000))).astype(np.float32)
    signal[1] = transform_lead(signal[1])
    return replace(Recording(signal, 250, ("I", "II"), ("mV", "mV")), **fields)


def run_validation(records, task="classification", waves=None, exclude=(), windows=None, **checks):
    """Validate `records` and eight valid recordings, and assert that both rule evaluators agree."""
    source = InMemorySource(
        task=task, records={f"valid{n}": make_recording(100 + n) for n in range(8)} | records, waves=waves or {}
    )
    profile = profile_dataset(
        source, Path(), Requirements.from_parameters(task, Checks(**checks), windows or source.protocol, exclude)
    )
    result = validate_recordings(profile, evaluate_expectations)
    assert result.findings == validate_recordings(profile).findings
    counts = result.validation
    assert (counts.found, counts.used) == (len(source.records), counts.found - counts.excluded)
    return result


def get_exclusions(result):
    return {(issue.record, issue.check) for issue in result.exclusions}


INVALID_RECORDINGS = {
    "unreadable": None,
    "channels": make_recording(1, channels=("I", "V5")),
    "rate": make_recording(2, rate_hz=50),
    "length": make_recording(3, rate_hz=1000),
    "missing": make_recording(4, lambda lead: np.where(np.arange(1000) < 600, np.nan, lead)),
    "flat": make_recording(5, np.zeros_like),
    "clipped": make_recording(6, lambda lead: lead.clip(-0.5, 0.5)),
    "units": make_recording(7, units=("mV", "")),
    "label": make_recording(8),
}


def test_validate_recordings_excludes_each_invalid_recording_by_its_rule():
    result = run_validation(INVALID_RECORDINGS | {"volts": make_recording(9, lambda lead: 1000 * lead)})
    assert get_exclusions(result) == {(check, check) for check in INVALID_RECORDINGS} | {("volts", "units")}
    assert "channel II is 100% flat; the limit is 50%" in {issue.detail for issue in result.findings}
    with pytest.raises(DataError, match=r"10 of 18 recordings are invalid(?s:.*)2 × units"):
        result.check_exclusion_limit(0.5)
    result.check_exclusion_limit(0.6)


def test_validate_recordings_only_notes_low_quality_unless_strict():
    result = run_validation(INVALID_RECORDINGS, strict=False)
    assert {record for record, _ in get_exclusions(result)} == {"unreadable", "channels", "rate", "length", "label"}
    assert {"missing", "flat", "clipped", "units"} <= {issue.check for issue in result.findings}


def test_validate_recordings_retains_one_duplicate_only_within_a_subject():
    rescaled = replace(make_recording(1), signal=2 * make_recording(1).signal)
    result = run_validation({"a": make_recording(1), "b": rescaled, "c#1": make_recording(2), "c#2": make_recording(2)})
    assert get_exclusions(result) == {("a", "duplicate"), ("b", "duplicate"), ("c#2", "duplicate")}


def test_validate_recordings_notes_a_gap_without_excluding():
    result = run_validation({"gap": make_recording(1, lambda lead: np.where(np.arange(1000) < 30, np.nan, lead))})
    assert [(issue.action, issue.detail) for issue in result.findings] == [
        ("noted", "3% of channel II is invalid or unrecorded")
    ]


def test_validate_recordings_excludes_a_recording_with_a_gap_in_every_window():
    records = {"gaps": make_recording(1, lambda lead: np.where(np.arange(1000) % 400 < 20, np.nan, lead))}
    result = run_validation(records)
    assert [(issue.record, issue.detail) for issue in result.failures] == [
        ("gaps", "yields no window: every window overlaps a gap")
    ]
    assert ("no window", "noted") in {
        (issue.check, issue.action) for issue in run_validation(records, strict=False).findings
    }
    assert not run_validation(records, "delineation").exclusions


def test_validate_recordings_excludes_a_recording_too_short_for_an_aligned_window():
    short_recording = replace(make_recording(1), signal=make_recording(1).signal[:, :600])
    assert get_exclusions(run_validation({"short": short_recording}, windows=Preprocessing(align="middle"))) == {
        ("short", "no window")
    }


def test_measure_cohort_selects_majority_channels_despite_an_unrepresentative_sample(monkeypatch):
    monkeypatch.setattr("medts.datasets.cohort_channels.MAX_SAMPLED_RECORDS", 1)
    result = run_validation(
        {"valid0": make_recording(1, channels=("V1", "I")), "swapped": make_recording(2, channels=("ii", "i"))}
    )
    assert get_exclusions(result) == {("valid0", "channels")}
    assert result.used[-1].channels == ("i", "ii")


def test_profile_dataset_omits_absolute_paths_from_issues(tmp_path):
    for name, leads in {"cut": ["I"], "lacking": ["II"], "valid": ["I"], "summed": ["I"]}.items():
        write_wfdb(tmp_path / name, dict.fromkeys(leads, noise(name, 1, 600)[0].astype(int)))
    (tmp_path / "cut.dat").write_bytes(b"")
    (tmp_path / "summed.dat").write_bytes(bytes(1200))
    (tmp_path / "labels.csv").write_text("file,subject,label\ncut,a,x\nlacking,b,x\nvalid,c,x\nsummed,d,x\n")
    source = Folder(name="folder", task="classification", recordings=tmp_path, labels=tmp_path / "labels.csv")
    failures = validate_recordings(
        profile_dataset(source, Path(), Requirements.from_parameters(source.task, Checks(), source.protocol))
    ).failures
    assert sorted(failure.detail.split(":")[0] for failure in failures) == ["cut.hea", "lacking.hea", "summed.hea"]


def test_validate_recordings_does_not_count_requested_exclusions_as_failures():
    result = run_validation({"007#1": make_recording(1), "007#2": make_recording(2)}, exclude=("007",))
    assert get_exclusions(result) == {("007#1", "cohort"), ("007#2", "cohort")}
    assert not result.failures


def test_validate_recordings_selects_valid_leads_and_checks_waves_in_delineation():
    records = {
        "flat": INVALID_RECORDINGS["flat"],
        "oxygen": make_recording(1, channels=("II", "SpO2"), units=("mV", "%")),
    }
    records |= {
        "eeg": make_recording(2, channels=("Fp1", "Fp2")),
        "reversed": make_recording(3),
        "late": make_recording(4),
        "nested": make_recording(5),
    }
    waves = {
        "reversed": [Wave(None, "P", 1.2, 1.1, 1.0)],
        "late": [Wave("I", "T", 3.9, None, 4.5)],
        "nested": [Wave(None, "QRS", 1.0, None, 1.1), Wave(None, "T", 1.02, None, 1.4)],
    }
    result = run_validation(records, "delineation", waves)
    assert get_exclusions(result) == {("eeg", "channels"), *((name, "annotation order") for name in waves)}
    leads = {statistics.entry.record: statistics.channels for statistics in result.used}
    assert (leads["flat"], leads["oxygen"], leads["valid0"]) == (("I",), ("II",), ("I", "II"))


def test_measure_quality_is_independent_of_chunk_size(monkeypatch):
    stream = make_recording(1, lambda lead: np.where(np.arange(1000) < 250, 0, lead.clip(-1, 1))).stream()
    expected_fractions = compute_channel_statistics(stream).fractions
    monkeypatch.setattr(recording, "CHUNK_VALUES", 500)
    assert expected_fractions["flat"].tolist() == [0, 0.25]
    assert expected_fractions["clipped"][1] > 0.02
    for check, fractions in compute_channel_statistics(stream).fractions.items():
        np.testing.assert_allclose(fractions, expected_fractions[check], atol=0.005)
