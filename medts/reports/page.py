"""Rendering of the report as one HTML page without scripts or external resources."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from medts.evaluation.bootstrap import MIN_SUBJECTS_FOR_INTERVAL, RESAMPLE_COUNT
from medts.evaluation.boundaries import BOUNDARIES, CSE_TOLERANCES_MS
from medts.evaluation.comparison import MIN_SUBJECTS_FOR_COMPARISON
from medts.evaluation.scores import PRIMARY_METRICS
from medts.reports import accounting, charts, drawing, embedding, entropy, formatting, lineage, published, ranking
from medts.reports.contents import Dataset
from medts.reports.formatting import DISPLAY_NAMES, SUMMARY_METRICS


def render_page(datasets: list[Dataset]) -> str:
    """Return the HTML report of `datasets`."""
    environment = Environment(
        loader=PackageLoader("medts.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        assign_colours=drawing.assign_colours,
        format_count=formatting.format_count,
        format_labelled_fraction=formatting.format_labelled_fraction,
        format_lead_name=formatting.format_lead_name,
        format_name_list=formatting.format_name_list,
        format_score=formatting.format_score,
        format_thousands="{:,}".format,
    )
    environment.globals.update(
        accounting=accounting,
        charts=charts,
        embedding=embedding,
        entropy=entropy,
        lineage=lineage,
        published=published,
        ranking=ranking,
        zip=zip,
        BOUNDARIES=BOUNDARIES,
        CSE_TOLERANCES_MS=CSE_TOLERANCES_MS,
        DISPLAY_NAMES=DISPLAY_NAMES,
        MIN_SUBJECTS_FOR_COMPARISON=MIN_SUBJECTS_FOR_COMPARISON,
        MIN_SUBJECTS_FOR_INTERVAL=MIN_SUBJECTS_FOR_INTERVAL,
        PRIMARY_METRICS=PRIMARY_METRICS,
        RESAMPLE_COUNT=RESAMPLE_COUNT,
        SUMMARY_METRICS=SUMMARY_METRICS,
    )
    return environment.get_template("index.html").render(datasets=datasets)
