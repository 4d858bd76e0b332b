"""The table of networks, and their construction. Each is an `nn.Module` that maps [batch, channels, time] to logits."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from pydantic import create_model

from medts.errors import ConfigError
from medts.options import Options, get_by_name

if TYPE_CHECKING:  # Code that must not import torch reads `MODELS` and `NetworkConfig`.
    from torch import nn


@dataclass(frozen=True)
class Architecture:
    """An entry of `MODELS`: the import path of a network class, and what training has to know about it."""

    path: str  # Imported on first use, and called as (channels, samples, classes, **options).
    task: Literal["classification", "delineation"] | None  # None: a custom network, which may be used for either.
    scale: Literal["zscore", "amplitude", "any"] = "zscore"  # The expected input: z-scores, millivolts, or any unit.
    compile_layers: bool = False  # Whether `torch.compile` speeds up its `layers` submodule.
    replayable: bool = True  # Whether a CUDA graph can capture it: no GPU synchronisation, no sampling on the CPU.


_classifier = partial(Architecture, task="classification")
_delineator = partial(Architecture, task="delineation")

MODELS = {
    "medts_ttt": _classifier("medts.models.medts_ttt:MedTsTtt", compile_layers=True),
    "compact_classifier": _classifier("medts.models.compact_classifier:CompactClassifier", scale="amplitude"),
    "autoformer": _classifier("medts.models.baselines.autoformer:Autoformer"),
    "crossformer": _classifier("medts.models.baselines.crossformer:Crossformer"),
    "fedformer": _classifier("medts.models.baselines.fedformer:FEDformer"),
    "informer": _classifier("medts.models.baselines.informer:Informer"),
    "itransformer": _classifier("medts.models.baselines.itransformer:ITransformer"),
    "patchtst": _classifier("medts.models.baselines.patchtst:PatchTST"),
    "transformer": _classifier("medts.models.baselines.transformer:Transformer"),
    "medformer": _classifier("medts.models.baselines.medformer:Medformer"),
    "medgnn": _classifier("medts.models.baselines.medgnn:MedGNN"),
    "r_u_net": _delineator("medts.models.semisegecg:RUNet"),
    "resnet18_fcn": _delineator("medts.models.semisegecg:ResNet18Fcn"),
    "resnet18_wide_fcn": _delineator("medts.models.semisegecg:ResNet18WideFcn"),
    "vit_tiny_fcn": _delineator("medts.models.semisegecg:VitTinyFcn"),
    "compact_delineator": _delineator("medts.models.compact_delineator:CompactDelineator", scale="any"),
}


def get_architecture(name: str) -> Architecture:
    """Return the architecture of `name`, a key of `MODELS` or an import path such as `nets.my_file:MyNet`."""
    if ":" in name:
        return Architecture(name, task=None, replayable=False)
    return get_by_name("model", name, MODELS)


def find_workspace_root() -> Path | None:
    """Return the nearest workspace that contains the working directory, or None."""
    directories = (Path.cwd(), *Path.cwd().parents)
    return next((path for path in directories if (path / "params.yaml").is_file() and (path / ".dvc").is_dir()), None)


def import_network_class(name: str) -> Callable[..., "nn.Module"]:
    """Import the network class `name`. An import path is also looked up in the workspace's root."""
    if ":" in name and (workspace_root := find_workspace_root()) and str(workspace_root) not in sys.path:
        sys.path.append(str(workspace_root))  # A console script does not have the working directory on its path.
    try:
        imported_object = resolve_name(get_architecture(name).path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise ConfigError(f"cannot import the model {name!r}: {error}") from None
    return require_network_class(name, imported_object)


def require_network_class(name: str, imported_object: Any) -> Callable[..., "nn.Module"]:
    """Return `imported_object`, the import of model `name`, or raise `ConfigError` if it is no `nn.Module` subclass.

    This prevents a manifest from naming any other callable.
    """
    from medts.models.scaling import is_network_class

    if not is_network_class(imported_object):
        raise ConfigError(f"expected the model {name!r} to be a subclass of torch.nn.Module")
    return imported_object


def check_options(name: str, options: dict[str, Any], key_path: str = "") -> dict[str, Any]:
    """Validate `options` against the constructor of model `name`, and return those that differ from its defaults.

    Error messages start with `key_path`.
    """
    return _parse_options(import_network_class(name), options, key_path)


def _parse_options(network_class: Callable[..., "nn.Module"], options: dict[str, Any], key_path: str) -> dict[str, Any]:
    """Validate `options` against the signature of `network_class`, unless it accepts arbitrary keyword arguments."""
    parameters = inspect.signature(network_class, eval_str=True).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return options
    fields: dict[str, Any] = {}
    for parameter in parameters:
        if parameter.name not in ("channels", "samples", "classes"):
            annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default  # `...` means required.
            fields[parameter.name] = (annotation, default)
    options_class = create_model("ModelOptions", __base__=Options, **fields)
    return options_class.parse(options, key_path).model_dump(mode="json", exclude_defaults=True)


def build(name: str, *, channels: int, samples: int, classes: int, **options: Any) -> "nn.Module":
    """Build the untrained model `name` with `options`, for windows of `channels` × `samples` and `classes` classes."""
    return import_network_class(name)(
        channels=channels, samples=samples, classes=classes, **check_options(name, options)
    )


class NetworkConfig(Options):
    """The arguments that rebuild a network, including its input scaling. That network takes stored windows, in mV."""

    name: str
    options: dict[str, Any]
    channels: int
    samples: int
    classes: int
    amplitude: bool  # Whether the input bypasses z-scoring.

    @property
    def is_custom(self) -> bool:
        """Whether `name` is an import path and not a key of `MODELS`."""
        return ":" in self.name

    def build(self, network_class: Callable[..., "nn.Module"] | None = None) -> "nn.Module":
        """Construct the untrained network from `network_class`, by default the class that `name` imports."""
        from medts.models.scaling import StandardisedNetwork

        network_class = network_class or import_network_class(self.name)
        options = _parse_options(network_class, self.options, "")
        network = network_class(channels=self.channels, samples=self.samples, classes=self.classes, **options)
        if self.amplitude or get_architecture(self.name).scale == "any":
            return network
        return StandardisedNetwork(network)
