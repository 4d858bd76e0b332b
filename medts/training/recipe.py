"""Training hyperparameters, and their defaults by task and model."""

import math
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from medts.options import Options


class TrainingConfig(Options):
    """An experiment's `training` section, with the Medformer benchmark's values as field defaults."""

    epochs: PositiveInt = 100
    """The maximum number of epochs. Each ends with a validation pass."""
    steps_per_epoch: PositiveInt | None = None
    """Default: one pass over the labelled windows, or over the unlabelled set if the method uses one."""
    fewest_steps: PositiveInt = 1
    """The minimum number of steps per epoch. A small set is repeated to reach it."""
    batch_size: int = Field(32, ge=2)
    """Labelled windows per step. A semi-supervised method adds the same number of unlabelled windows."""
    drop_last: bool = False
    """Drop an epoch's last batch if it is incomplete."""
    learning_rate: PositiveFloat = 1e-4
    """The peak learning rate of AdamW."""
    final_rate_share: float = Field(1.0, ge=0, le=1)
    """The learning rate is cosine-annealed to this fraction of its peak; 1 keeps it constant."""
    warmup_share: float = Field(0.0, ge=0, lt=1)
    """The fraction of all steps over which the learning rate rises linearly from 0."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay on all parameters; 0 is equivalent to Adam."""
    clip_norm: PositiveFloat | None = 4.0
    """The maximum gradient norm; None disables clipping."""
    patience: PositiveInt | None = 10
    """Stop early after this many epochs without an improvement of the validation score."""
    averaging: Literal["none", "epochs", "steps"] = "none"
    """Validate and save the mean of the end-of-epoch weights, or an exponential moving average over steps."""
    teacher_decay: float = Field(0.99, ge=0, lt=1)
    """The per-step decay of the teacher's moving average. Lower it for runs of a few hundred steps."""
    balance_classes: bool = False
    """Classification: weight the loss by inverse class frequency."""
    augmentation: Literal["none", "windows", "semisegecg", "ecg", "robust_ecg"] = "none"
    """`windows` is for classifiers, and the others for delineators."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` computes in bfloat16 if the hardware supports it natively."""

    def compute_learning_rate(self, progress: float) -> float:
        """Return the learning rate at `progress`, the completed fraction of all steps."""
        if progress < self.warmup_share:
            return self.learning_rate * progress / self.warmup_share
        cosine = (1 + math.cos(math.pi * (progress - self.warmup_share) / (1 - self.warmup_share))) / 2
        return self.learning_rate * (self.final_rate_share + (1 - self.final_rate_share) * cosine)


_ONE_CYCLE_CONFIG = TrainingConfig(
    warmup_share=0.1, final_rate_share=0.01, weight_decay=0.05, clip_norm=None, patience=None
)
_CONFIG_BY_TASK = {
    "classification": TrainingConfig(),
    "delineation": _ONE_CYCLE_CONFIG.model_copy(
        update={
            "batch_size": 16,
            "drop_last": True,
            "learning_rate": 1e-3,
            "final_rate_share": 0.1,
            "augmentation": "semisegecg",
        }
    ),
}
_CONFIG_BY_MODEL = {
    "medformer": TrainingConfig(averaging="epochs"),
    "medgnn": TrainingConfig(epochs=10, patience=3, batch_size=64),
    "compact_classifier": _ONE_CYCLE_CONFIG.model_copy(
        update={
            "epochs": 10,
            "fewest_steps": 30,
            "batch_size": 64,
            "learning_rate": 3e-3,
            "balance_classes": True,
            "augmentation": "windows",
        }
    ),
    "compact_delineator": _ONE_CYCLE_CONFIG.model_copy(
        update={
            "epochs": 12,
            "steps_per_epoch": 200,
            "batch_size": 12,
            "learning_rate": 8e-3,
            "weight_decay": 0.2,
            "teacher_decay": 0.98,
            "averaging": "steps",
            "augmentation": "ecg",
        }
    ),
}


def get_default_training_config(model: str, task: str) -> TrainingConfig:
    """Return the config of `model`, or else that of `task`. For a published model, it is the paper's."""
    return _CONFIG_BY_MODEL.get(model, _CONFIG_BY_TASK[task])
