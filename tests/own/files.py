"""Tiny recordings in their true formats."""

import datetime
from zlib import crc32

import edfio
import numpy as np
import wfdb
from scipy.signal import lfilter

from medts.datasets.own.folder import Folder

PATIENT = "PLACEHOLDER_PATIENT"
RATE_HZ = 250


def noise(name, channels=2, samples=1000):
    """Return first-order autoregressive noise in µV, seeded by `name`. Validation would exclude white noise."""
    return lfilter([1], [1, -0.8], np.random.default_rng(crc32(str(name).encode())).normal(0, 12, (channels, samples)))


def write_edf(path, signal=None, channels=("Fz", "Cz"), rate_hz=RATE_HZ, unit="uV"):
    signal = noise(path, len(channels)) if signal is None else signal
    traces = [
        edfio.EdfSignal(values, rate_hz, label=name, physical_dimension=unit, physical_range=(-500, 500))
        for name, values in zip(channels, signal, strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    edfio.Edf(traces, patient=edfio.Patient(name=PATIENT, birthdate=datetime.date(1951, 5, 2))).write(path)


def write_wfdb(path, leads=("I", "II"), seconds=4):
    """Write `path`.hea and `path`.dat."""
    path.parent.mkdir(parents=True, exist_ok=True)
    digital = noise(path, len(leads), seconds * RATE_HZ).astype("<i2")
    digital.T.tofile(f"{path}.dat")
    lines = [f"{path.name} {len(leads)} {RATE_HZ} {seconds * RATE_HZ}"]
    for lead, values in zip(leads, digital, strict=True):
        lines.append(f"{path.name}.dat 16 200/mV 16 0 {values[0]} {values.sum(dtype=np.int16)} 0 {lead}")
    path.with_suffix(".hea").write_text("\n".join([*lines, f"# name: {PATIENT}", ""]))


def write_waves(path, beats=3, symbols="(p)(N)(t)"):
    """Write WFDB annotations: a beat each second, and from 0.1 s into it a mark every 40 ms."""
    samples = [beat * RATE_HZ + 25 + 10 * mark for beat in range(beats) for mark in range(len(symbols))]
    path.parent.mkdir(parents=True, exist_ok=True)
    wfdb.wrann(path.stem, "ann", np.array(samples), list(symbols * beats), write_dir=str(path.parent))
    path.with_suffix(".ann").rename(path)


def folder(task="classification", labels="labels.csv", **options):
    """The source for `recordings` in the working directory."""
    return Folder(name="folder", task=task, recordings="recordings", labels=labels, **options)


def told(findings, action="excluded"):
    """The details of the findings, joined by record."""
    chosen = [finding for finding in findings if finding.action == action]
    return {one.record: " | ".join(other.detail for other in chosen if other.record == one.record) for one in chosen}
