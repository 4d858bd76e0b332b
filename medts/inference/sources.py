"""Open a model's input, which is a file, a `Recording`, a `Stream` or an array."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from medts.errors import ConfigError, DataError
from medts.signals.readers import ChannelSelector, open_stream
from medts.signals.readers.stored import MAX_RATE_HZ, make_placeholder_name
from medts.signals.recording import UNCALIBRATED, Recording, Stream

Source = str | PathLike[str] | Recording | Stream | ArrayLike


def get_source_name(source: Source) -> str:
    """Return the name of `source` for error messages."""
    return str(source) if isinstance(source, str | PathLike) else "the recording"


def open_source(source: Source, select: ChannelSelector, rate_hz: float | None) -> Stream:
    """Open the channels that `select` returns. `rate_hz` applies to an array or a table; other sources ignore it."""
    if rate_hz is not None and not 0 < rate_hz <= MAX_RATE_HZ:
        raise ConfigError(f"expected rate_hz above 0 and at most {MAX_RATE_HZ:,}, found {rate_hz}")
    if isinstance(source, str | PathLike):
        return open_stream(Path(source), select=select, rate_hz=rate_hz)
    if not isinstance(source, Recording | Stream):
        source = _convert_array(source, rate_hz)
    stream = source.stream() if isinstance(source, Recording) else source
    if not stream.samples:
        raise DataError("the recording contains no samples")
    return stream.select_channels(select(stream.channel_info))


def _convert_array(array: ArrayLike, rate_hz: float | None) -> Recording:
    """Convert `array` to an uncalibrated `Recording`. Its longer axis is time, as in a `.npy` file."""
    if rate_hz is None:
        raise ConfigError("an array does not state its sampling rate; give it as rate_hz")
    try:
        signal = np.atleast_2d(np.ma.filled(np.ma.asarray(array, np.float32), np.nan))
    except (TypeError, ValueError):
        raise DataError(f"expected a file, a Recording or an array of numbers, found {type(array).__name__}") from None
    if signal.ndim > 2 or not signal.size:
        raise DataError(f"expected an array of shape [time] or [channels, time], found {list(np.shape(array))}")
    signal = signal.T if len(signal) > signal.shape[1] else signal
    return Recording(
        signal, rate_hz, tuple(map(make_placeholder_name, range(len(signal)))), (UNCALIBRATED,) * len(signal)
    )
