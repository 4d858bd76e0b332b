"""The preprocessing and protocol notes that apply to all of a benchmark's datasets."""

from collections.abc import Sequence
from typing import Literal

from medts.signals.preprocessing import Preprocessing

SEMISEGECG = Preprocessing(
    rate_hz=250, resampling="fft", highpass_hz=0.67, lowpass_hz=40, window_samples=2500, unannotated="flatten"
)
DEFAULT_DELINEATION = SEMISEGECG.model_copy(update={"resampling": "polyphase", "unannotated": "ignore"})
"""SemiSegECG's sampling rate, passband and window length, for recordings outside that benchmark."""

NO_ANTI_ALIASING = "Resampling is linear interpolation, with no filter against aliasing."
UNSHUFFLED = "Each class is cut into splits in the order of its subjects' numbers, without shuffling."


def make_medformer_protocol(
    channels: Sequence[str],
    rate_hz: float,
    window_samples: int,
    step_samples: int | None = None,
    align: Literal["start", "middle", "beats"] = "start",
) -> Preprocessing:
    """Return Medformer's preprocessing of `channels`: linear resampling to `rate_hz`, without filters.

    `window_samples`, `step_samples` and `align` are as in `Preprocessing`.
    """
    return Preprocessing(
        channels=tuple(channels),
        rate_hz=rate_hz,
        resampling="linear",
        window_samples=window_samples,
        step_samples=step_samples,
        align=align,
    )
