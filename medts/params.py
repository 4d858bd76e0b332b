"""Read and validate `params.yaml`, and fill in the defaults."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from medts import models
from medts.datasets.checks import Checks, Requirements
from medts.datasets.source import Source
from medts.datasets.split_config import SplitConfig
from medts.datasets.table import parse_source
from medts.errors import ConfigError, MedtsError
from medts.options import Options, format_unknown_name, get_by_name
from medts.schemas import WAVE_CLASSES
from medts.signals.preprocessing import Preprocessing
from medts.training.experiment import Experiment
from medts.training.recipe import get_default_training_config

NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
"""Dataset and experiment names are used as directory names and shell arguments."""


class Sections(Options):
    mirror: str | None = None
    """A directory that contains `<source>.zip` or `<source>/`, and replaces the downloads."""
    datasets: dict[str, Any] = Field(default_factory=dict)
    """Public and simulated datasets, by a name of your choice."""
    own_datasets: dict[str, Any] = Field(default_factory=dict)
    """Datasets made from your own files, which DVC watches for changes."""
    experiments: dict[str, Any] = Field(default_factory=dict)
    """The experiments to train, by a name of your choice."""


class DatasetEntry(Options):
    source: Any
    """A source's name, or a mapping of `name` and its options."""
    benchmark: bool = False
    """Follow the paper's protocol, including its deviations from the defaults."""
    checks: dict[str, Any] | None = None
    """The validation thresholds."""
    split: dict[str, Any] | None = None
    """The assignment of subjects to splits."""
    preprocessing: dict[str, Any] | None = None
    """Overrides of the source's rate, filters and windows."""


@dataclass(frozen=True)
class DatasetConfig:
    """The options of one dataset, with all defaults filled in."""

    source: Source
    checks: Checks
    split: SplitConfig
    preprocessing: Preprocessing

    @property
    def requirements(self) -> Requirements:
        return Requirements.from_parameters(self.source.about.task, self.checks, self.preprocessing, self.split.exclude)

    @property
    def is_benchmark(self) -> bool:
        """Whether the samples and the split are those of a paper, so that scores are comparable with the paper's."""
        has_benchmark_split = self.split.method == "benchmark" and not self.split.exclude and not self.checks.strict
        has_benchmark_cohort = self.source == self.source.with_benchmark_cohort()
        return has_benchmark_split and has_benchmark_cohort and self.preprocessing == self.source.protocol


@dataclass(frozen=True)
class Params:
    mirror: str | None
    datasets: dict[str, DatasetConfig]
    experiments: dict[str, Experiment]


def load_params(path: Path) -> Params:
    """Read and validate the YAML file at `path`. Each line of a `ConfigError` starts with the file's name."""
    try:
        return parse_params(_read_yaml(path))
    except ConfigError as error:
        raise ConfigError("\n".join(f"{path.name}: {line}" for line in str(error).splitlines())) from None


def parse_params(raw_config: Any) -> Params:
    """Validate `raw_config`, the deserialised content of `params.yaml`."""
    if not raw_config:
        raise ConfigError("expected datasets and experiments, found an empty file")
    sections = Sections.parse(raw_config, "")
    for section in ("datasets", "own_datasets", "experiments"):
        for name, entry in raw_config.get(section, {}).items():
            dataset_name = entry.get("dataset") if isinstance(entry, dict) else None
            for value in (name, dataset_name):
                if isinstance(value, _NumericString):
                    raise ConfigError(f'{section}.{name}: DVC reads {value} as a number. Write it as "{value}"')
    datasets = _parse_entries("datasets", sections.datasets, partial(_parse_dataset, is_local=False))
    local_datasets = _parse_entries("own_datasets", sections.own_datasets, partial(_parse_dataset, is_local=True))
    if duplicate_names := datasets.keys() & local_datasets.keys():
        raise ConfigError(f"own_datasets.{min(duplicate_names)}: this name is also under datasets; rename one")
    datasets |= local_datasets
    experiments = _parse_entries("experiments", sections.experiments, partial(_parse_experiment, datasets=datasets))
    return Params(sections.mirror, datasets, experiments)


class _NumericString(str):
    """An unquoted scalar such as 007 or 2024_01, which DVC parses as an integer with a different spelling."""


class _NumericStringConstructor(SafeConstructor):
    """Preserve the spelling of integers, so that subjects 007 and 7 differ. Pydantic converts numeric fields."""

    def construct_integer(self, node: Any) -> int | str:
        return _NumericString(node.value) if re.fullmatch(r"0\d+|.*_.*", node.value) else self.construct_yaml_int(node)


_NumericStringConstructor.add_constructor("tag:yaml.org,2002:int", _NumericStringConstructor.construct_integer)


def _read_yaml(path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _NumericStringConstructor
    try:
        return yaml.load(path)
    except (OSError, YAMLError) as error:
        raise ConfigError(" ".join(str(error).split())) from None


def _parse_entries[T](section: str, entries: Mapping[str, Any], parse_entry: Callable[[Any, str], T]) -> dict[str, T]:
    """Call `parse_entry(entry, key_path)` on all `entries` of `section`, and raise all errors as one `ConfigError`."""
    parsed_entries, error_messages = {}, []
    for name, entry in entries.items():
        try:
            if not NAME_PATTERN.fullmatch(name):
                raise ConfigError(f"{section}: expected a name of up to 64 letters, digits, - and _, found {name!r}")
            parsed_entries[name] = parse_entry(entry, f"{section}.{name}")
        except ConfigError as error:
            error_messages.append(str(error))
    if error_messages:
        raise ConfigError("\n".join(error_messages))
    return parsed_entries


def _apply_overrides[OptionsT: Options](
    defaults: OptionsT, overrides: Mapping[str, Any] | None, key_path: str
) -> OptionsT:
    """Return `defaults` updated with `overrides`, and validated as the options under `key_path`."""
    return defaults.parse(defaults.model_dump() | dict(overrides or {}), key_path)


def _parse_dataset(raw_config: Any, key_path: str, is_local: bool) -> DatasetConfig:
    """Validate the dataset entry `raw_config`. `is_local` is true for an entry of `own_datasets`."""
    entry = DatasetEntry.parse(raw_config, key_path)
    source = parse_source(entry.source, f"{key_path}.source")
    if source.local != is_local:
        section = "own_datasets" if source.local else "datasets"
        raise ConfigError(f"{key_path}: a dataset whose source is {source.name!r} belongs under {section}")
    protocol = source.protocol
    if entry.benchmark:
        source = source.with_benchmark_cohort()
    else:
        protocol = protocol.model_copy(update={"resampling": "polyphase", "unannotated": "ignore"})
    dataset = DatasetConfig(
        source,
        _apply_overrides(Checks(strict=not entry.benchmark), entry.checks, f"{key_path}.checks"),
        _apply_overrides(
            SplitConfig(method="benchmark" if entry.benchmark else "stratified"), entry.split, f"{key_path}.split"
        ),
        _apply_overrides(protocol, entry.preprocessing, f"{key_path}.preprocessing"),
    )
    if dataset.split.method == "benchmark" and not source.about.benchmark:
        raise ConfigError(f"{key_path}: the source {source.name!r} has no benchmark protocol or split")
    if source.about.task == "delineation" and dataset.preprocessing.align == "beats":
        raise ConfigError(f"{key_path}.preprocessing.align: 'beats' is for classification only")
    return dataset


def _parse_experiment(raw_config: Any, key_path: str, datasets: Mapping[str, DatasetConfig]) -> Experiment:
    """Validate the experiment entry `raw_config` against `datasets`, and fill in its model's defaults."""
    from medts.training.methods import METHODS

    experiment = Experiment.parse(raw_config, key_path)
    key = "dataset"
    try:
        dataset = get_by_name("dataset", experiment.dataset, datasets)
        task = dataset.source.about.task
        key = "model"
        if (model_task := models.get_architecture(experiment.model).task) not in (task, None):
            raise ConfigError(f"{experiment.model} is for {model_task}, and {experiment.dataset} for {task}")
        models.import_network_class(experiment.model)
        key = "method"
        if get_by_name("method", experiment.method, METHODS).uses_unlabelled and task != "delineation":
            raise ConfigError(f"{experiment.method} is for delineation, and {experiment.dataset} for {task}")
    except ConfigError as error:
        raise ConfigError(f"{key_path}.{key}: {error}") from None
    options = models.check_options(experiment.model, experiment.model_options, f"{key_path}.model_options")
    overrides = experiment.training.model_dump(exclude_unset=True)
    training_config = _apply_overrides(
        get_default_training_config(experiment.model, task), overrides, f"{key_path}.training"
    )
    allowed_augmentations = (
        ("none", "windows") if task == "classification" else ("none", "semisegecg", "ecg", "robust_ecg")
    )
    if training_config.augmentation not in allowed_augmentations:
        message = format_unknown_name(f"{task} augmentation", training_config.augmentation, allowed_augmentations)
        raise ConfigError(f"{key_path}.training.augmentation: {message}")
    if training_config.balance_classes and task != "classification":
        raise ConfigError(f"{key_path}.training.balance_classes: this is for classification only")
    if experiment.model in models.MODELS:
        _validate_network_options(experiment.model, options, dataset.preprocessing.window_samples, key_path)
    return experiment.model_copy(update={"model_options": options, "training": training_config})


def _validate_network_options(model: str, options: dict[str, Any], sample_count: int, key_path: str) -> None:
    """Raise `ConfigError` if `model` cannot be built with `options` for windows of `sample_count` samples.

    Options of the correct types can still be invalid: a width of 0, or a head count that does not divide the width.
    """
    import torch

    try:
        if options:
            with torch.device("meta"):
                models.build(model, channels=1, samples=sample_count, classes=len(WAVE_CLASSES), **options)
    except (MedtsError, ArithmeticError, LookupError, RuntimeError, ValueError) as error:
        raise ConfigError(f"{key_path}.model_options: {model} cannot be built with {options}: {error}") from None
