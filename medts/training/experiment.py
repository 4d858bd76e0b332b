"""The schema of an entry under `experiments` in `params.yaml`."""

from fractions import Fraction
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, field_validator

from medts.options import Options
from medts.training.recipe import TrainingConfig


class Experiment(Options):
    """A dataset, a model and a training method, with their options."""

    dataset: str
    """A name under `datasets` or `own_datasets`."""
    model: str
    """A model name, or the import path of a custom `nn.Module`, such as `nets.my_file:MyNet`."""
    model_options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for the model's constructor."""
    amplitude: bool | None = None
    """Whether the network's input is in mV instead of z-scored. Default: only `compact_classifier`, if calibrated."""
    method: str = "supervised"
    """A key of `METHODS`. All methods except `supervised` require a delineation dataset."""
    labelled: float = Field(1.0, gt=0, le=1)
    """The fraction of training subjects whose labels are used, such as `1/16`."""
    pool: Literal["training", "unannotated"] = "training"
    """The unlabelled set: all training windows, or only those without annotations."""
    seeds: tuple[NonNegativeInt, ...] = Field((0,), min_length=1)
    """One run is trained per seed. The run with the highest validation score is published."""
    training: TrainingConfig = TrainingConfig()
    """Overrides of the model's default training config."""

    @field_validator("labelled", mode="before")
    @classmethod
    def _parse_fraction(cls, raw_value: Any) -> Any:
        if not isinstance(raw_value, str):
            return raw_value
        try:
            return float(Fraction(raw_value.replace(" ", "")))
        except (ValueError, ZeroDivisionError):
            raise ValueError(f"expected a fraction such as 0.25 or 1/16, found {raw_value!r}") from None

    @field_validator("seeds")
    @classmethod
    def _reject_duplicate_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError(f"expected different seeds, found {list(seeds)}")
        return seeds


class ExperimentPlan(Experiment):
    """An experiment with all defaults resolved."""

    code_sha256: str | None = None
    """The hash of a custom network's source code, so that an edit triggers retraining."""
