"""The schema of `details.json`: the plot data of an experiment, so that the report does not read its predictions."""

from medts.options import Options
from medts.signals.waves import Wave

ConfusionMatrix = list[list[float]]
"""[true, predicted] counts, averaged over seeds."""


class Curve(Options):
    x: list[float]
    y: list[float]


class ClassificationDetails(Options):
    confusion: ConfusionMatrix
    subject_confusion: ConfusionMatrix
    roc: dict[str, Curve]
    """The one-vs-rest curve, averaged over seeds, of each class that has both positive and negative test windows."""
    reliability: Curve
    """Accuracy (y) against confidence (x), after temperature scaling."""
    reliability_uncalibrated: Curve


class Strip(Options):
    """One test window with one seed's prediction. Wave times are relative to the start of the recording."""

    kind: str
    """`typical` or `worst`."""
    seed: int
    fold: int
    window: int
    record: str
    channel: str | None
    start_s: float
    miou: float
    true: list[Wave]
    predicted: list[Wave]


class DelineationDetails(Options):
    confusion: ConfusionMatrix
    unannotated_share: float
    """The fraction of test samples that have no annotation."""
    errors: dict[str, Curve]
    """The error histogram of each boundary: bin edges in ms (x), and the fraction of matches in each bin (y)."""
    strips: list[Strip]


class Details(Options):
    figures: ClassificationDetails | DelineationDetails
    draws: list[float | None]
    """The `BootstrapReplicates` of the primary metric, for paired comparisons. None replaces NaN."""
