"""The base class and the noise generator of the simulated sources."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt

from medts.datasets.public.packed import RAW_ARCHIVE_NAME
from medts.datasets.source import Source
from medts.transfer.archives import write_reproducible_zip


class SimulatedSource(Source):
    """A source that generates one recording per subject."""

    subjects: int = Field(40, ge=3, le=100_000)
    """The number of subjects."""
    seconds: float = Field(10, ge=2, le=3600)
    """The duration of each recording."""
    seed: NonNegativeInt = 0
    """The random seed of the cohort."""

    @abstractmethod
    def write_recording(self, directory: Path, subject_id: str, subject_index: int, rng: np.random.Generator) -> None:
        """Write the files of `subject_id`, the subject at `subject_index`, into `directory`, drawing from `rng`."""

    @property
    def subject_ids(self) -> list[str]:
        return [f"sim{index:03}" for index in range(self.subjects)]

    def fetch(self, raw: Path, mirror: Path | None, scratch: Path) -> None:
        """Generate the cohort as one zip in `raw`. `mirror` and `scratch` are unused."""
        write_reproducible_zip(raw / RAW_ARCHIVE_NAME, self._generate_files())

    def _generate_files(self) -> Iterator[tuple[str, bytes]]:
        for subject_index, subject_id in enumerate(self.subject_ids):
            rng = np.random.default_rng([self.seed, subject_index])
            with TemporaryDirectory() as directory:
                self.write_recording(Path(directory), subject_id, subject_index, rng)
                for path in sorted(Path(directory).iterdir()):
                    yield path.name, path.read_bytes()


def generate_coloured_noise(
    rng: np.random.Generator, channel_count: int, sample_count: int, gains: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Draw unit-variance noise of shape [`channel_count`, `sample_count`] from `rng`.

    `gains` is the amplitude spectrum at the frequencies of a real FFT.
    """
    white_noise = rng.standard_normal((channel_count, sample_count))
    noise = np.fft.irfft(np.fft.rfft(white_noise) * gains, sample_count)
    return noise / noise.std(axis=1, keepdims=True)
