"""The lineage of an experiment's published weights, starting at the dataset's source."""

from medts.bundle import parse_manifest
from medts.registry.chain import LineageStep, build_lineage
from medts.reports.contents import Experiment


def read_steps(experiment: Experiment) -> list[LineageStep]:
    """Return the lineage steps of `experiment`, or an empty list if it has not been published."""
    path = experiment.paths.manifest
    return build_lineage(parse_manifest(path)) if path.exists() else []


def format_digest(step: LineageStep) -> str:
    """Abbreviate the SHA-256 digest of `step` as `medts audit` does; if it has several, return their count."""
    digests = list(step.sha256.values())
    return f"{len(digests)} hashes" if len(digests) > 1 else digests[0][:12]
