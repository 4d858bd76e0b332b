"""The lineage of a model, from its dataset's source to its weights, as recorded in its manifest."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from medts.bundle import WEIGHTS, Manifest
from medts.layout import RELATIVE_PATHS


@dataclass(frozen=True)
class LineageStep:
    name: str
    summary: str
    facts: dict[str, str] = field(default_factory=dict)
    sha256: dict[str, str] = field(default_factory=dict)
    """The digest of each item of this step. A file's key is its path relative to the workspace root."""


def build_lineage(manifest: Manifest) -> list[LineageStep]:
    """Return the lineage steps that `manifest` records, in pipeline order."""
    data, training, run = manifest.data, manifest.training, manifest.training.run
    dataset_paths, experiment_paths = RELATIVE_PATHS.dataset(training.dataset), RELATIVE_PATHS.experiment(manifest.name)
    source_facts = {"version": data.version, "url": data.url, "licence": data.licence, "partial": data.partial}
    source_hashes = {(dataset_paths.raw / name).as_posix(): digest for name, digest in data.raw_sha256.items()}
    if data.labels_sha256:
        source_hashes["own labels"] = data.labels_sha256
    source_summary = data.title
    if data.simulated:
        source_summary += " (simulated)"
    if data.mirrored:
        source_summary += ", from a mirror"
    environment = dict(training.environment)
    device, precision = environment.pop("device"), environment.pop("precision")
    return [
        LineageStep(
            "source",
            source_summary,
            {key: value for key, value in source_facts.items() if value},
            source_hashes,
        ),
        LineageStep(
            "validation",
            f"{data.found:,} recordings: {data.used:,} used, {data.excluded:,} excluded",
            sha256={dataset_paths.validation.as_posix(): data.validation_sha256},
        ),
        LineageStep(
            "split",
            "subjects: " + ", ".join(f"{count:,} {role}" for role, count in data.subjects.items()),
            {"by subject": format_options(data.split)},
            {
                dataset_paths.splits.as_posix(): data.splits_sha256,
                experiment_paths.subjects.as_posix(): data.subjects_sha256,
            },
        ),
        LineageStep(
            "parameters",
            f"{manifest.network.name}, {training.method}",
            {
                "preprocessing": format_options(dict(manifest.preprocessing)),
                "experiment": format_options(training.parameters),
            },
        ),
        LineageStep(
            "code",
            f"medts {environment['medts']}, torch {environment['torch']}",
            {"packages": format_options(environment | training.data_packages)},
            training.code_sha256,
        ),
        LineageStep(
            "training",
            f"seed {run.seed}, fold {run.fold}, on {device} in {precision}",
            {"windows": f"{run.labelled_windows:,} labelled, {run.unlabelled_windows:,} unlabelled"},
        ),
        LineageStep(
            "weights",
            f"epoch {run.best_epoch}, validation score {run.validation_score:.4f}",
            sha256={(experiment_paths.bundle / WEIGHTS).as_posix(): manifest.weights_sha256},
        ),
    ]


def format_options(options: Mapping[str, object]) -> str:
    """Format the nested `options` on one line, omitting those that are unset."""
    return ", ".join(_format_option(key, value) for key, value in options.items() if value not in (None, {}))


def _format_option(key: str, value: object) -> str:
    if isinstance(value, Mapping):
        return f"{key} ({format_options(value)})"
    if isinstance(value, list | tuple):
        return f"{key} {' '.join(map(str, value))}"
    return f"{key} {value}"
