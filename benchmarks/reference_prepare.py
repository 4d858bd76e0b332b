"""The baseline of `prepare`: convert `recordings/` to windows in `reference/` with wfdb and SciPy.

It is timed as a script, so it must not import medts.
"""

from pathlib import Path

import numpy as np
import wfdb
from scipy.interpolate import interp1d


def main() -> None:
    """Downsample each record by 2, z-score it, and save it as windows of 250 samples."""
    Path("reference").mkdir()
    for header_path in sorted(Path("recordings").glob("*.hea")):
        signal = wfdb.read_record(header_path, layout="uniform").signals.values
        signal = interp1d(np.arange(len(signal)), signal, axis=0)(np.linspace(0, len(signal) - 1, len(signal) // 2))
        signal = (signal - signal.mean(0)) / signal.std(0)
        np.save(Path("reference", header_path.stem), signal.reshape(-1, 250, signal.shape[1]))


if __name__ == "__main__":
    main()
