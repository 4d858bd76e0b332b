"""Render the model card of a bundle."""

import re
from pathlib import Path

from jinja2 import Template

from medts.bundle import Manifest
from medts.evaluation.bootstrap import MIN_SUBJECTS_FOR_INTERVAL
from medts.evaluation.scores import Scores
from medts.registry.chain import format_options

CARD_METRICS = (
    *("accuracy", "f1_macro", "auroc_macro", "auprc_macro", "ece"),
    *("miou_per_sample", "miou_pooled", "boundary_f1", "pr_mae_ms", "qrs_mae_ms", "qt_mae_ms"),
)


def render_model_card(manifest: Manifest, scores: Scores) -> str:
    """Return the Markdown card of the model that has `manifest` and `scores`."""
    template_text = Path(__file__).with_name("card.md").read_text(encoding="utf-8")
    template = Template(
        template_text, finalize=escape_markdown, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    return template.render(
        **dict(manifest),
        rows=[_format_score_row(name, scores) for name in CARD_METRICS if name in scores.estimates],
        evaluation=scores,
        few_subjects=scores.test_subjects < MIN_SUBJECTS_FOR_INTERVAL,
        format_options=format_options,
    )


def escape_markdown(value: object) -> str:
    """Return `value` as one line with Markdown and HTML syntax escaped. An underscore inside a word needs no escape."""
    line = "".join(character if character.isprintable() else " " for character in str(value))
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def _format_score_row(name: str, scores: Scores) -> tuple[str, str, str, str]:
    """Return the table cells of the metric `name`: name, validation score, test score and test interval."""

    def format_score(value: float | None) -> str:
        decimal_count = 1 if name.endswith("_ms") else 3
        return "–" if value is None else f"{value:.{decimal_count}f}"

    interval = " to ".join(map(format_score, scores.estimates[name].interval or (None,)))
    return name, format_score(scores.validation.get(name)), format_score(scores.test[name]), interval
