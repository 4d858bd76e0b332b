"""Load a published model bundle for prediction."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from medts.bundle import read_manifest
from medts.errors import ConfigError, DataError
from medts.inference.folding import fold_batch_norms
from medts.inference.montage import extract_model_windows
from medts.inference.sources import Source
from medts.registry.networks import load_network
from medts.registry.refs import resolve_bundle
from medts.signals.preprocessing import Task
from medts.training import forward
from medts.training.machine import DeviceContext
from medts.training.windows import Windows

if TYPE_CHECKING:
    import polars as pl

SHIPPED_BUNDLE_DIRECTORY = Path(__file__).with_name("delineator")
ModelRef = str | PathLike[str]


class CalibratedNetwork(nn.Module):
    """Apply softmax to the logits of `network`, with the `temperature` fitted on the validation subjects."""

    def __init__(self, network: nn.Module, temperature: float) -> None:
        super().__init__()
        self.network, self.temperature = network, temperature

    def forward(self, windows: Tensor) -> Tensor:
        return (self.network(windows).float() / self.temperature).softmax(1)


class Model:
    """A trained network and its manifest, loaded from `bundle_directory`."""

    def __init__(self, bundle_directory: Path) -> None:
        self.folder = bundle_directory
        self.manifest = read_manifest(bundle_directory)
        self.device_context = DeviceContext.detect(self.manifest.precision)
        self.network = load_network(self.manifest, bundle_directory)
        self.calibrated_network = (
            CalibratedNetwork(self.network, self.manifest.temperature).to(self.device_context.device).eval()
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.classes

    @cached_property
    def folded_network(self) -> nn.Module:
        """A copy of `calibrated_network` with folded batch norms, which is faster on long recordings."""
        return fold_batch_norms(self.calibrated_network)

    def require_task(self, task: Task) -> None:
        """Raise `ConfigError` unless the model was trained for `task`."""
        if self.manifest.task != task:
            raise ConfigError(f"expected a model for {task}, found {self.manifest.name}, one for {self.manifest.task}.")

    def predict(
        self, source: Source, *, rate_hz: float | None = None, rename: Mapping[str, str] | None = None
    ) -> "NDArray[np.float32] | pl.DataFrame":
        """Return the mean probabilities [classes] over the windows of the raw `source`, or a delineator's beat table.

        `rename` maps the channel names of `source` to the model's, as in {"ECG1": "II"}. A delineator ignores it.
        """
        if self.manifest.task == "classification":
            return self.predict_per_window(source, rate_hz=rate_hz, rename=rename)[1].mean(0)
        from medts.inference.delineation import delineate

        return delineate(source, rate_hz=rate_hz, model=self)

    def predict_per_window(
        self, source: Source, *, rate_hz: float | None = None, rename: Mapping[str, str] | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
        """Return the start in seconds [n] and the probabilities [n, classes] of each window of the raw `source`."""
        self.require_task("classification")
        batches = extract_model_windows(self.manifest, source, rate_hz, rename or {})
        results = [(starts_s, self.predict_windows(windows)) for starts_s, windows in batches]
        starts_s, probabilities = zip(*results, strict=True)
        return np.concatenate(starts_s), np.concatenate(probabilities)

    def predict_windows(self, windows: ArrayLike) -> NDArray[np.float32]:
        """Return probabilities [n, classes] or [n, classes, time] for prepared `windows` [n, channels, time] in mV."""
        signals, config = np.ascontiguousarray(windows, np.float32), self.manifest.network
        if signals.shape[1:] != (config.channels, config.samples) or not len(signals):
            raise DataError(
                f"expected windows of shape [n, {config.channels}, {config.samples}], found {list(signals.shape)}"
            )
        if not np.isfinite(signals).all():
            raise DataError("expected finite values in every window, found NaN or infinity")
        return forward.predict_in_batches(
            self.calibrated_network, Windows(signals, None, np.arange(len(signals))), self.device_context
        )


def load(ref: ModelRef = SHIPPED_BUNDLE_DIRECTORY) -> Model:
    """Load `ref`: a bundle directory, `name@v1.2.0` or `name#prod`. The default is the shipped delineator."""
    return Model(resolve_bundle(ref))
