"""Write the output files of `medts delineate`, and format its report on each recording."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from medts.console import escape_unprintable
from medts.datasets.own import names
from medts.datasets.parallel import get_worker_count, open_process_pool
from medts.inference.delineation import Analysis, analyse, deduplicate_names, load_delineator
from medts.inference.model import Model
from medts.inference.summary import REASON_DESCRIPTIONS, summarise
from medts.inference.tables import write_csv
from medts.ownership import OutputFormat, require_owned

INTERVAL_LABELS = {"pr_ms": "PR", "qrs_ms": "QRS", "qt_ms": "QT", "qtc_ms": "QTc"}
MIN_REPORTED_FRACTION = 0.001
MIN_PARALLEL_FILE_COUNT = 150
"""From this file count, worker processes save more time than their start-up costs."""


@dataclass
class DelineationWriter:
    """The options of `medts delineate`. An `image_start_s` of None disables the SVG image."""

    model_ref: str | None
    channels: list[str] | None
    rate_hz: float | None
    include_annotations: bool
    image_start_s: float | None

    @cached_property
    def model(self) -> Model:
        return load_delineator(self.model_ref)

    def write_outputs(self, path: Path, stem: Path) -> str:
        """Delineate `path`, write the output files with the path prefix `stem`, and return the report."""
        analysis = analyse(path, self.rate_hz, model=self.model, channels=self.channels)
        model_metadata = self.model.manifest.model_dump(include={"name", "weights_sha256"})
        summary = {"file": str(path), "model": model_metadata} | summarise(analysis)
        write_csv(analysis.beats, Path(f"{stem}.beats.csv"))
        Path(f"{stem}.summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        if self.include_annotations:
            _write_annotations(analysis, stem)
        if self.image_start_s is not None:
            from medts.cli.beat_sheet import render_beat_sheet

            Path(f"{stem}.svg").write_text(render_beat_sheet(analysis, self.image_start_s), encoding="utf-8")
        return "\n".join(map(escape_unprintable, [f"{path} -> {stem}.beats.csv", *_format_summary(summary)]))

    @contextmanager
    def start_jobs(self, paths: Sequence[Path], output_directory: Path) -> Iterator[Callable[[Path], str]]:
        """Yield a function that returns the result of `write_outputs` for one of `paths`.

        With worker processes, all `paths` are submitted at once, and the function waits for the result.
        """
        worker_count = _get_worker_count(len(paths), self.model)
        output_names = deduplicate_names([names.strip_suffix(path.name) for path in paths])
        stems = {path: output_directory / name for path, name in zip(paths, output_names, strict=True)}
        self._require_owned_outputs(stems.values())
        output_directory.mkdir(parents=True, exist_ok=True)
        if worker_count == 1:
            yield lambda path: self.write_outputs(path, stems[path])
            return
        worker_writer = replace(self, model_ref=str(self.model.folder))  # A copy without the cached model.
        thread_count = max(1, torch.get_num_threads() // worker_count)
        with open_process_pool(worker_count, partial(worker_writer._write_in_worker, thread_count)) as submit:
            futures = {path: submit(path, stem) for path, stem in stems.items()}
            yield lambda path: futures[path].result()

    def _require_owned_outputs(self, stems: Collection[Path]) -> None:
        """Check the output files of all `stems` before any is written. Only medts uses the suffix `.medts`."""
        format_by_suffix = {".beats.csv": OutputFormat.BEAT_TABLE, ".summary.json": OutputFormat.BEAT_SUMMARY}
        if self.image_start_s is not None:
            format_by_suffix[".svg"] = OutputFormat.BEAT_IMAGE
        for suffix, output_format in format_by_suffix.items():
            output_paths = (Path(f"{stem}{suffix}") for stem in stems)
            require_owned(output_paths, output_format.matches, "Set --out to another directory.")

    def _write_in_worker(self, thread_count: int, path: Path, stem: Path) -> str:
        torch.set_num_threads(thread_count)
        return self.write_outputs(path, stem)


def _get_worker_count(file_count: int, model: Model) -> int:
    if file_count < MIN_PARALLEL_FILE_COUNT or model.device_context.is_gpu:
        return 1
    return min(get_worker_count(), torch.get_num_threads())


def _write_annotations(analysis: Analysis, stem: Path) -> None:
    """Write the consensus or the only lead to `<stem>.medts`, and each of several leads to `.medts1`, `.medts2`..."""
    from medts.inference.annotations import write_annotations

    *other_leads, main_lead = analysis.states
    leads_by_suffix = {".medts": main_lead} | {f".medts{number}": lead for number, lead in enumerate(other_leads, 1)}
    for suffix, lead in leads_by_suffix.items():
        write_annotations(analysis.beats.filter(lead=lead), analysis.stream.rate_hz, Path(f"{stem}{suffix}"))


def _format_summary(summary: dict[str, Any]) -> list[str]:
    """Return a line of statistics for the consensus or the only lead, then a line per lead and unanalysed state."""
    *other_leads, main_lead = summary["leads"]
    statistics = summary["leads"][main_lead]
    fields = [f"{statistics['beats']:,} beats"]
    if statistics["heart_rate_bpm"]:
        fields.append(f"{statistics['heart_rate_bpm']:.0f} a minute")
    fields += [f"{label} {statistics[key]:.0f} ms" for key, label in INTERVAL_LABELS.items() if statistics[key]]
    formula = f" ({summary['qtc_formula']})" if statistics["qtc_ms"] else ""
    lines = [f"  {', '.join(fields)}{formula}; {statistics['analysed_share']:.1%} analysed"]
    for lead in other_leads or [main_lead]:
        for reason, description in REASON_DESCRIPTIONS.items():
            fraction = summary["leads"][lead][f"{reason}_share"]
            if fraction >= MIN_REPORTED_FRACTION:
                lines.append(f"  {lead}: {fraction:.1%} {description}")
    return lines
