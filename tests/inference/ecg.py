"""Generate synthetic ECG with known beat times, and inspect beat tables."""

import numpy as np
import polars as pl

from medts.inference.beats import TIME_COLUMNS


def make_beat_times(duration_s, heart_rate_bpm=70, rr_jitter=0.02, first_s=0.5):
    """Return R peak times in seconds. Each RR interval deviates from the mean by up to the fraction `rr_jitter`."""
    rr_s = 60 / heart_rate_bpm * np.random.default_rng(1).uniform(1 - rr_jitter, 1 + rr_jitter, int(duration_s * 4))
    times_s = first_s + np.cumsum(np.append(0, rr_s))
    return times_s[times_s < duration_s - 0.5]


def generate_ecg(
    duration_s, beats_s=None, *, rate_hz=500, p_peaks_s=None, qrs_scale=1.0, t_delay_s=0.27, t_height_mv=0.3, seed=0
):
    """Return one lead in mV, with Gaussian P, Q, R, S and T waves. Its noise is independent of `rate_hz`."""
    beats_s = make_beat_times(duration_s) if beats_s is None else beats_s
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    knots_s = np.arange(0, duration_s + 1, 0.02)
    signal = np.interp(times_s, knots_s, np.random.default_rng(seed).normal(0, 0.005, len(knots_s)))
    gaussians = [
        (beats_s - 0.15 if p_peaks_s is None else p_peaks_s, 0.022, 0.14),
        (beats_s - 0.026 * qrs_scale, 0.008 * qrs_scale, -0.1),
        (beats_s, 0.011 * qrs_scale, 1.1),
        (beats_s + 0.028 * qrs_scale, 0.009 * qrs_scale, -0.25),
        (beats_s + t_delay_s, 0.16 * t_delay_s, t_height_mv),
    ]
    for centres_s, width_s, height_mv in gaussians:
        for centre_s in centres_s:
            support = slice(*np.searchsorted(times_s, (centre_s - 0.3, centre_s + 0.3)))
            signal[support] += height_mv * np.exp(-0.5 * ((times_s[support] - centre_s) / width_s) ** 2)
    return signal


def get_peaks_s(beats, lead=None):
    return (beats.filter(lead=lead) if lead else beats)["r_peak_s"].drop_nulls().to_numpy()


def get_wave_times_s(beats):
    return beats.select(TIME_COLUMNS).to_numpy()


def are_waves_ordered(beats):
    """Return whether the times in each row of `beats` ascend, and no two waves of a lead overlap."""
    for lead_beats in beats.partition_by("lead"):
        for row in lead_beats.select(TIME_COLUMNS).rows():
            times_s = [time_s for time_s in row if time_s is not None]
            if times_s != sorted(times_s):
                return False
        waves = pl.concat(
            lead_beats.select(onset_s=f"{wave}_onset_s", offset_s=f"{wave}_offset_s") for wave in ("p", "qrs", "t")
        )
        waves = waves.drop_nulls().sort("onset_s")
        if (waves["onset_s"] < waves["offset_s"].shift()).any():
            return False
    return True
