"""The configuration that converts a recording to windows. It is saved with each model."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from medts.options import Options

Task = Literal["classification", "delineation"]


class Preprocessing(Options):
    """Windows stay in mV. A model that ignores scale z-scores them in its first layer."""

    channels: tuple[str, ...] | None = Field(None, min_length=1)
    """The channels to use, by name. Default: the good channels of one modality, or every ECG lead in delineation."""
    rate_hz: PositiveFloat = 250
    """The rate of the windows."""
    resampling: Literal["polyphase", "linear", "fft"] = "polyphase"
    """`polyphase` filters against aliasing; `linear` is Medformer's and does not; `fft` is SemiSegECG's."""
    highpass_hz: PositiveFloat | None = None
    """Zero-phase Butterworth high-pass of order 5."""
    lowpass_hz: PositiveFloat | None = None
    """Zero-phase Butterworth low-pass of order 5."""
    window_samples: int = Field(500, ge=16, le=100_000)
    """The length of a window, at `rate_hz`."""
    step_samples: PositiveInt | None = None
    """The distance between windows. Default: their length."""
    align: Literal["start", "middle", "beats"] = "start"
    """Tile from the recording's start or its midpoint, or centre a window on each heartbeat as Medformer does."""
    unannotated: Literal["ignore", "flatten"] = "ignore"
    """Delineation, outside the annotated span: `ignore` it, or `flatten` the signal and call it background."""

    @model_validator(mode="after")
    def _validate_passband(self) -> Self:
        frequencies_hz = [
            frequency_hz
            for frequency_hz in (self.highpass_hz, self.lowpass_hz, self.rate_hz / 2)
            if frequency_hz is not None
        ]
        if frequencies_hz != sorted(set(frequencies_hz)):
            raise ValueError(f"expected highpass_hz < lowpass_hz < rate_hz / 2, found {frequencies_hz}")
        return self
