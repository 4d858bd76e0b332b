"""Remove the false beats of a ventricular standstill, which is asystole with P waves.

With no QRS complex in its receptive field, the network misclassifies each P wave as one, and adds a P and a T wave. The
thresholds were tuned on LUDB and QTDB without their test subjects, and on the odd-numbered records of CUDB.
"""

import numpy as np
from numpy.typing import NDArray

from medts.inference.runs import WaveRecords, get_amplitudes
from medts.inference.segmentation import QRS, P, T
from medts.signals.waves import find_runs

MIN_REFERENCE_BEAT_COUNT = 5
MIN_COMPLEX_COUNT = 3
MAX_QRS_RATIO = 0.3
MAX_P_RATIO = 1.75
"""Limits on a complex's amplitude, relative to that of the lead's conducted QRS complexes and of their P waves."""
MAX_T_RATIO = 0.1
"""Limit on the amplitude of its T wave, relative to that of the conducted QRS complexes."""
MIN_RISE_TIME_RATIO = 1.15
"""Rise time is amplitude over maximum slope. Beats that are only attenuated have a ratio of 0.95 to 1.08."""


def detect_standstill_waves(waves: WaveRecords, is_valid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a mask of the `waves` of one lead that belong to false beats.

    False complexes come in runs, have the amplitude of the lead's P waves, and rise more slowly than its conducted
    complexes. `is_valid` has a value per QRS complex, and excludes those in noise from the reference.
    """
    wave_mask = np.zeros(len(waves), bool)
    indices = np.flatnonzero(waves["wave"] == QRS)
    classes, amplitudes = np.pad(waves["wave"], 1), np.pad(get_amplitudes(waves), 1)
    has_p, has_t = classes[indices] == P, classes[indices + 2] == T
    is_conducted = is_valid & has_p
    if not is_conducted.any():
        return wave_mask
    p_amplitudes, qrs_amplitudes, t_amplitudes = (amplitudes[indices + offset] for offset in range(3))
    is_conducted &= qrs_amplitudes >= 0.5 * np.quantile(qrs_amplitudes[is_conducted], 0.9)  # Excludes false beats.
    if is_conducted.sum() < MIN_REFERENCE_BEAT_COUNT:
        return wave_mask
    reference_amplitude = np.median(qrs_amplitudes[is_conducted])
    is_small = (
        (qrs_amplitudes < MAX_QRS_RATIO * reference_amplitude)
        & (qrs_amplitudes < MAX_P_RATIO * np.median(p_amplitudes[is_conducted]))
        & (t_amplitudes * has_t < MAX_T_RATIO * reference_amplitude)
    )
    rise_times = qrs_amplitudes / np.maximum(waves["max_slope"][indices], 1e-30)
    min_rise_time = MIN_RISE_TIME_RATIO * np.median(rise_times[is_conducted])
    starts, stops = find_runs(is_small)
    is_long = is_small[starts] & (stops - starts >= MIN_COMPLEX_COUNT)
    for start, stop in zip(starts[is_long], stops[is_long], strict=True):
        if np.median(rise_times[start:stop]) > min_rise_time:
            wave_mask[indices[start] - int(has_p[start]) : indices[stop - 1] + 1 + int(has_t[stop - 1])] = True
    return wave_mask
