"""Run the production `fit()` on in-memory windows, and write a bundle for the inference benchmarks."""

from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import save_file

from medts import models
from medts.training.fit import train_network
from medts.training.job import TrainingJob
from medts.training.machine import DeviceContext
from medts.training.methods import METHODS
from medts.training.recipe import TrainingConfig
from medts.training.windows import Windows

GPU_STEP_COUNT = 300
"""Enough steps on a GPU to amortise building the network and capturing its CUDA graph."""


def make_network_config(model: str, windows: Windows, class_count: int, **options: object) -> models.NetworkConfig:
    """Return the config of `model`, with constructor `options`, for the shape of `windows` and `class_count`."""
    _, channel_count, sample_count = windows.signals.shape
    return models.NetworkConfig(
        name=model, options=options, channels=channel_count, samples=sample_count, classes=class_count, amplitude=False
    )


def run_training(
    network_config: models.NetworkConfig, method: str, windows: Windows, training_config: TrainingConfig
) -> None:
    """Build `network_config` and train it on `windows` with `method` and `training_config`.

    The run includes validating on one batch and saving the checkpoint.
    """
    architecture = models.get_architecture(network_config.name)
    with TemporaryDirectory() as directory:
        job = TrainingJob(
            build_network=network_config.build,
            class_count=network_config.classes,
            rate_hz=250,
            labelled_windows=windows,
            unlabelled_windows=Windows(windows.signals, None, windows.rows),
            validation_windows=windows.subset(windows.rows[: training_config.batch_size]),
            config=training_config,
            seed=0,
            device_context=DeviceContext.detect(training_config.precision),
            checkpoint_path=Path(directory, "run.pt"),
            compile_layers=architecture.compile_layers,
            supports_cuda_graph=architecture.replayable,
        )
        train_network(METHODS[method], job)


def write_bundle(directory: Path, network_config: models.NetworkConfig, **overrides: object) -> Path:
    """Save an untrained `network_config` in `directory`, with the shipped delineator's manifest plus `overrides`."""
    # Imported here, so that the training benchmarks run without the data libraries.
    from medts import bundle
    from medts.hashing import compute_file_sha256
    from medts.inference.model import SHIPPED_BUNDLE_DIRECTORY

    directory.mkdir(exist_ok=True)
    weights_path = directory / bundle.WEIGHTS
    save_file({name: tensor.contiguous() for name, tensor in network_config.build().state_dict().items()}, weights_path)
    overrides |= {"network": network_config, "weights_sha256": compute_file_sha256(weights_path)}
    bundle.read_manifest(SHIPPED_BUNDLE_DIRECTORY).model_copy(update=overrides).save(directory / bundle.MANIFEST)
    return directory
