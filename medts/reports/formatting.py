"""Display names of the metrics, and formatting of the numbers and names in the report."""

from collections.abc import Sequence

from medts.evaluation.boundaries import BOUNDARIES
from medts.signals.channels import ECG_LEADS
from medts.signals.preprocessing import Task

SUMMARY_METRICS: dict[Task, tuple[str, ...]] = {
    "classification": ("accuracy", "f1_macro", "auroc_macro"),
    "delineation": ("miou_per_sample", "miou_pooled", "boundary_f1"),
}

DISPLAY_NAMES = {
    "accuracy": "Accuracy",
    "precision_macro": "Precision",
    "recall_macro": "Recall",
    "f1_macro": "Macro-F1",
    "auroc_macro": "AUROC",
    "auprc_macro": "AUPRC",
    "ece_uncalibrated": "ECE as trained",
    "ece": "ECE with temperature",
    "log_loss_uncalibrated": "Log loss as trained",
    "log_loss": "Log loss with temperature",
    "miou_per_sample": "mIoU per sample",
    "miou_pooled": "mIoU pooled",
    "boundary_f1": "Boundary F1",
    **{f"iou_{wave.lower()}": f"{wave} IoU" for wave, _ in BOUNDARIES.values()},
    **{boundary: f"{wave} {column.removesuffix('_s')}" for boundary, (wave, column) in BOUNDARIES.items()},
    **{f"{duration.lower()}_mae_ms": f"{duration} error, ms" for duration in ("PR", "QRS", "QT")},
}


def format_score(value: float, metric: str = "", signed: bool = False) -> str:
    """Format `value` in the unit of `metric`: milliseconds, nats or, by default, percent. `signed` adds a plus sign."""
    if metric.endswith("_ms"):
        scale, decimals = 1, 1
    elif metric.startswith("log_loss"):
        scale, decimals = 1, 3
    else:
        scale, decimals = 100, 1
    sign_option = "+" if signed else ""
    return f"{value * scale:{sign_option}z.{decimals}f}".replace("-", "−")


def format_count(count: int, noun: str) -> str:
    """Format `count` with thousands separators, followed by the singular or the plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_name_list(names: Sequence[str]) -> str:
    """Join up to three `names` with commas and "and"; return only their count if there are more."""
    if len(names) > 3:
        return format_count(len(names), "other")
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def format_lead_name(name: str) -> str:
    """Normalise the case of `name` if it is a standard ECG lead (`avr` to `aVR`). Other names are unchanged."""
    return {lead.lower(): lead for lead in ECG_LEADS}.get(name.lower(), name)


def format_labelled_fraction(fraction: float) -> str:
    """Format `fraction` as "all labels", "1/16 of the labels" or "30% of the labels"."""
    if fraction == 1:
        return "all labels"
    if (1 / fraction).is_integer():
        return f"1/{1 / fraction:g} of the labels"
    return f"{100 * fraction:g}% of the labels"
