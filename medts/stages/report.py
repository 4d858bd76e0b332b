"""Write the report of every dataset and experiment in the plan."""

from medts.layout import Workspace
from medts.reports.contents import read_datasets
from medts.reports.exports import write_curves, write_metrics
from medts.reports.page import render_page


def run(workspace: Workspace) -> None:
    """Write `metrics.json`, `curves/` and `index.html` to the reports directory of `workspace`."""
    datasets = read_datasets(workspace)
    workspace.reports.mkdir(parents=True, exist_ok=True)
    write_metrics(datasets, workspace.reports / "metrics.json")
    write_curves(datasets, workspace.reports / "curves")
    (workspace.reports / "index.html").write_text(render_page(datasets), encoding="utf-8")
