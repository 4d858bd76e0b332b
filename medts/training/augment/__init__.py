"""The augmentations by name. Each processes a batch at a time, on the training device."""

from medts.training.augment.base import Augmentation
from medts.training.augment.ecg import EcgAugmentation, RobustEcgAugmentation
from medts.training.augment.semisegecg import SemiSegEcgAugmentation
from medts.training.augment.windows import ShiftAndGainAugmentation

AUGMENTATIONS = {
    "none": Augmentation,
    "windows": ShiftAndGainAugmentation,
    "semisegecg": SemiSegEcgAugmentation,
    "ecg": EcgAugmentation,
    "robust_ecg": RobustEcgAugmentation,
}
