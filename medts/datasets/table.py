"""The registry of dataset sources."""

import json
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from medts.datasets.source import Source
from medts.errors import ConfigError
from medts.options import format_unknown_name

SOURCES = {
    "simulated_ecg": "medts.datasets.simulated.ecg:SimulatedEcg",
    "simulated_eeg": "medts.datasets.simulated.eeg:SimulatedEeg",
    "ludb": "medts.datasets.public.ludb:Ludb",
    "qtdb": "medts.datasets.public.qtdb:Qtdb",
    "ptbxl": "medts.datasets.public.ptbxl:PtbXl",
    "ptb": "medts.datasets.public.ptb:Ptb",
    "adftd": "medts.datasets.public.adftd:Adftd",
    "apava": "medts.datasets.public.apava:Apava",
    "semisegecg": "medts.datasets.public.semisegecg:SemiSegEcg",
    "medformer": "medts.datasets.public.medformer:Medformer",
    "combined": "medts.datasets.combined:Combined",
    "folder": "medts.datasets.own.folder:Folder",
}


def parse_source(raw_config: Any, key_path: str) -> Source:
    """Build a source from `raw_config`: a name, or a mapping of `name` and options. Errors cite `key_path`."""
    options = raw_config if isinstance(raw_config, dict) else {"name": raw_config}
    if not isinstance(name := options.get("name"), str) or name not in SOURCES:
        raise ConfigError(f"{key_path}: {format_unknown_name('source', name, SOURCES)}")
    return resolve_name(SOURCES[name]).parse(options, key_path)


def load_source(path: Path) -> Source:
    """Load the source that was saved as JSON at `path`."""
    return parse_source(json.loads(path.read_bytes()), str(path))
