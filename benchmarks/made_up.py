"""Write a synthetic workspace with known ground truth: the inputs of the evaluate and report stages, of any size."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from medts.datasets.source import DatasetMetadata
from medts.datasets.summaries import Expectation, Provenance, ValidationSummary, WindowShape
from medts.evaluation.scores import EvaluationFiles, Scores
from medts.evaluation.trained import Run, TrainingSummary
from medts.layout import Workspace
from medts.schemas import (
    ANNOTATED,
    FEATURES,
    FINDINGS,
    HISTORY,
    PREDICTIONS,
    SPLITS,
    SPLITS_IN_ORDER,
    WAVE_CLASSES,
    WAVES,
    WINDOWS,
)
from medts.signals.preprocessing import Preprocessing, Task
from medts.signals.waves import Wave, rasterise_waves
from medts.stages import evaluate

RATE_HZ = 250
WINDOW_SAMPLES = 1000
BEAT_TEMPLATE = {"P": (0.1, 0.2, 0.15), "QRS": (0.26, 0.36, 1.2), "T": (0.5, 0.7, 0.3)}
"""Each wave's onset and offset in seconds from the start of the beat, and its amplitude in mV."""
LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
FEATURE_WINDOWS_PER_SPLIT = 300


def make_beats(starts_s: Iterable[float] = (0, 1, 2, 3), shift_s: float = 0.0) -> list[Wave]:
    """Return the waves of `BEAT_TEMPLATE` for a beat at each of `starts_s`, delayed by `shift_s`."""
    return [
        Wave(None, wave_class, start_s + onset_s + shift_s, None, start_s + offset_s + shift_s)
        for start_s in starts_s
        for wave_class, (onset_s, offset_s, _) in BEAT_TEMPLATE.items()
    ]


def make_annotated_interval(onset_s: float = 0.0, offset_s: float = WINDOW_SAMPLES / RATE_HZ) -> Wave:
    """Return the row that marks the interval from `onset_s` to `offset_s` as annotated."""
    return Wave(None, ANNOTATED, onset_s, None, offset_s)


def make_annotations(sample_count: int, shift_s: float = 0.0) -> list[Wave]:
    """Return the annotations of `sample_count` samples with one beat per second, delayed by `shift_s`."""
    return [make_annotated_interval(0, sample_count / RATE_HZ), *make_beats(range(sample_count // RATE_HZ), shift_s)]


def make_sample_times_s(start_s: float = 0.0, sample_count: int = WINDOW_SAMPLES) -> NDArray[np.float64]:
    """Return the times of `sample_count` samples from `start_s`."""
    return start_s + np.arange(sample_count) / RATE_HZ


def _make_sample_classes(sample_count: int, shift_s: float = 0.0) -> NDArray[Any]:
    return rasterise_waves(make_annotations(sample_count, shift_s), make_sample_times_s(sample_count=sample_count))


def synthesise_ecg(sample_count: int = WINDOW_SAMPLES) -> NDArray[np.float64]:
    """Return `sample_count` samples in mV with one beat per second, each wave of which is a Gaussian."""
    since_beat_start_s = make_sample_times_s(sample_count=sample_count) % 1
    signal = np.zeros(sample_count)
    for onset_s, offset_s, amplitude_mv in BEAT_TEMPLATE.values():
        centre_s, width_s = (onset_s + offset_s) / 2, (offset_s - onset_s) / 4
        signal += amplitude_mv * np.exp(-(((since_beat_start_s - centre_s) / width_s) ** 2))
    return signal


def register_name(workspace: Workspace, section: str, name: str | None = None) -> None:
    """Add `name` to `section` of the `contents.json` of `workspace`. Without a name, only create the file."""
    contents: dict[str, list[str]] = {"datasets": [], "benchmarks": [], "experiments": []}
    if workspace.contents.exists():
        contents = json.loads(workspace.contents.read_bytes())
    if name and name not in contents[section]:
        contents[section].append(name)
    workspace.plan.mkdir(parents=True, exist_ok=True)
    workspace.contents.write_text(json.dumps(contents))


def write_dataset(
    workspace: Workspace,
    name: str,
    classes: tuple[str, ...] = WAVE_CLASSES,
    subjects: int = 24,
    windows: int = 4,
    samples: int = WINDOW_SAMPLES,
    channels: tuple[str, ...] = LEADS,
    findings: Sequence[dict[str, str | None]] = (),
    partial: str | None = None,
    method: str = "stratified",
    altered: bool = False,
    prefix: str = "",
    **metadata: Any,
) -> None:
    """Write the outputs of the data stages for the dataset `name` to `workspace`.

    Parameters
    ----------
    classes
        `WAVE_CLASSES` selects delineation. Otherwise a subject's class is its index modulo the class count.
    subjects, windows, samples
        The number of subjects per split, of windows per subject, and of samples per window.
    channels
        In delineation, a subject's i-th window is the i-th channel. A classifier uses the first channel.
    findings, partial
        The validation issues, and the note that marks the dataset as partial.
    method, altered
        The split method. With "benchmark", the dataset is listed as a benchmark unless `altered` is set.
    prefix
        The prefix of the subject IDs.
    metadata
        Fields of the source's metadata.
    """
    paths = workspace.dataset(name)
    is_delineation = classes == WAVE_CLASSES
    task: Task = "delineation" if is_delineation else "classification"
    register_name(workspace, "datasets", name)
    if method == "benchmark" and not altered:
        register_name(workspace, "benchmarks", name)
    paths.plan.mkdir(parents=True, exist_ok=True)
    paths.split_plan.write_text(json.dumps({"method": method}))
    source_metadata = DatasetMetadata(**{"title": name.title(), "task": task, "licence": "CC BY 4.0"} | metadata)
    Provenance(about=source_metadata, mirrored=False, sha256={}).save(paths.provenance)

    used_count = len(SPLITS_IN_ORDER) * subjects
    excluded_count = len({issue["record"] for issue in findings if issue["action"] == "excluded"} - {None})
    total_count = used_count + excluded_count
    flat_check = Expectation(check="flat", description="No channel is flat", checked=total_count, failed=excluded_count)
    ValidationSummary(
        found=total_count, used=used_count, excluded=excluded_count, partial=partial, expectations=(flat_check,)
    ).save(paths.validation)
    FINDINGS.write(FINDINGS.frame(list(findings)), paths.findings)
    preprocessing = Preprocessing(
        rate_hz=RATE_HZ, window_samples=samples, channels=None if is_delineation else channels[:1]
    )
    WindowShape(task=task, classes=classes, preprocessing=preprocessing, folds=1, calibrated=True).save(paths.shape)

    subject_table = pl.DataFrame(
        {"split": split, "subject": f"{prefix}{split}{index}", "target": index % len(classes)}
        for split in SPLITS_IN_ORDER
        for index in range(subjects)
    ).with_columns(record="subject", fold=0, start_s=0.0, labelled_from=0.0)
    labels = None if is_delineation else pl.Series(classes).gather(subject_table["target"])
    SPLITS.write(subject_table.with_columns(label=labels), paths.splits)
    window_channels = pl.Series("channel", channels[:windows] if is_delineation else [None] * windows, pl.String)
    window_table = subject_table.join(window_channels.to_frame(), how="cross", maintain_order="left_right")
    wave_rows = [wave._asdict() for wave in make_annotations(samples)] if is_delineation else []
    WAVES.write(window_table.join(WAVES.frame(wave_rows).drop("record", "channel"), how="cross"), paths.waves)

    rng = np.random.default_rng(0)
    for split in SPLITS_IN_ORDER:
        files = paths.window_files(split, 0)
        split_windows = window_table.filter(split=split)
        WINDOWS.write(split_windows, files.index)
        noise = rng.standard_normal((len(split_windows), 1, samples), np.float32) / 100
        np.save(files.signals, synthesise_ecg(samples).astype(np.float32) + noise)
        if is_delineation:
            np.save(files.targets, np.tile(_make_sample_classes(samples), (len(split_windows), 1)))
        else:
            np.save(files.targets, split_windows["target"].to_numpy())


def simulate_predictions(
    workspace: Workspace, dataset: str, skill: float = 2.0, seeds: Iterable[int] = (0,)
) -> pl.DataFrame:
    """Simulate the validation and test predictions for `dataset` of `workspace`, for each of `seeds`.

    Errors are correlated within a subject. `skill` is added to a classifier's logit of the true class, and divides a
    delineator's timing error.
    """
    paths = workspace.dataset(dataset)
    shape = WindowShape.load(paths.shape)
    sample_count = shape.preprocessing.window_samples
    tables = [PREDICTIONS.frame()]
    for split in ("validation", "test"):
        files = paths.window_files(split, 0)
        window_table = WINDOWS.read(files.index).drop("labelled_from").with_row_index("window")
        targets = np.load(files.targets)
        subject_indices = window_table["subject"].rank("dense").to_numpy()
        noise_by_subject = np.random.default_rng(0).normal(size=(subject_indices.max() + 1, len(shape.classes)))
        subject_noise = noise_by_subject[subject_indices]
        for seed in seeds:
            window_noise = np.random.default_rng([0, seed]).normal(size=subject_noise.shape)
            if shape.task == "classification":
                logits = skill * np.eye(len(shape.classes))[targets] + subject_noise + window_noise / 2
                columns = {"label": targets, "logits": logits}
            else:
                shifts_s = ((subject_noise + window_noise)[:, 0] / 100 / skill).round(3)
                unique_shifts_s, shift_indices = np.unique(shifts_s, return_inverse=True)
                classes_by_shift = np.array([_make_sample_classes(sample_count, shift) for shift in unique_shifts_s])
                columns = {"target": targets, "predicted": classes_by_shift[shift_indices]}
            series = [pl.Series(name, values).cast(PREDICTIONS.columns[name]) for name, values in columns.items()]
            tables.append(window_table.with_columns(series, seed=seed, fold=0, split=pl.lit(split)))
    return pl.concat(tables, how="diagonal_relaxed")


def write_run(
    workspace: Workspace,
    name: str,
    dataset: str,
    predictions: pl.DataFrame,
    model: str = "medts_ttt",
    labelled: float = 1.0,
    method: str = "supervised",
    **model_options: Any,
) -> None:
    """Write to `workspace` the train and predict outputs of the experiment `name`, with the specified `predictions`.

    `dataset`, `model`, `labelled`, `method` and `model_options` are recorded in its summary.
    """
    paths = workspace.experiment(name)
    register_name(workspace, "experiments", name)
    run_keys = predictions.select("seed", "fold").unique(maintain_order=True).to_dicts()
    counts = {"steps": 50, "best_epoch": 8, "labelled_windows": 96, "unlabelled_windows": 0}
    TrainingSummary(
        dataset=dataset,
        model=model,
        model_options=model_options,
        amplitude=False,
        method=method,
        labelled=labelled,
        parameters=123_456,
        runs=tuple(Run(**run_key, **counts, validation_score=0.875) for run_key in run_keys),
        environment={"device": "cpu"},
    ).save(paths.summary)
    history_rows = []
    for run_key in run_keys:
        for epoch in range(1, 11):
            score = 1 - 1 / epoch if epoch % 2 == 0 else None
            history_rows.append(
                run_key | {"epoch": epoch, "step": 5 * epoch, "loss": 1 / epoch, "validation_score": score}
            )
    HISTORY.write(HISTORY.frame(history_rows), paths.history)
    PREDICTIONS.write(predictions, paths.predictions)
    features = predictions.drop_nulls("logits").group_by("split", maintain_order=True).head(FEATURE_WINDOWS_PER_SPLIT)
    features = features.with_columns(pl.col("split").replace("validation", "train"), features="logits")
    FEATURES.write(features, paths.features)


def write_experiment(workspace: Workspace, name: str, *run_arguments: Any, **run_options: Any) -> Scores:
    """Call `write_run` with `workspace`, `name`, `run_arguments` and `run_options`; evaluate, and return the scores."""
    write_run(workspace, name, *run_arguments, **run_options)
    evaluate.run(workspace, name)
    return Scores.load(EvaluationFiles(workspace.experiment(name).evaluation).scores)
