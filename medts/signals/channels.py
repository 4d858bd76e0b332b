"""Canonical names of ECG leads and EEG electrodes, and channel matching by name."""

import re
from collections.abc import Sequence
from functools import lru_cache

from medts.errors import ChannelError

MILLIVOLTS = "mV"
UNCALIBRATED = ""

ECG_LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
EEG_10_20 = (
    *("Fp1", "Fp2", "F3", "F4", "C3", "C4", "P3", "P4", "O1", "O2"),
    *("F7", "F8", "T3", "T4", "T5", "T6", "Fz", "Cz", "Pz"),
)

# The patterns below apply to names in upper case, with single spaces between words.
_LEAD_BY_ALIAS = {lead.upper(): lead for lead in ECG_LEADS} | {
    prefix + lead: lead for prefix in ("ML", "D") for lead in ("I", "II", "III")
}
_OLD_ELECTRODE_NAMES = {"T7": "T3", "T8": "T4", "P7": "T5", "P8": "T6"}
_ELECTRODE = re.compile(r"(FP|AF|FC|FT|CP|TP|PO|[FCTPOAMI])(Z|[1-9]|10)")
_REFERENCE = re.compile(r"(?<=.)[-:](REF|LE|AR|AV|AVG|CAR)$")
_EAR_ELECTRODES = {"A1", "A2", "M1", "M2"}
_ECG_PREFIX = re.compile(r"^(E[CK]G(-| |:|) ?)*(LEAD(-| |))?")
_EEG_PREFIX = re.compile(r"^EEG[- :]*")
_NUMBERED_ECG = re.compile(r"(?:E[CK]G[- ]?)+(\d*)")
_PLACEHOLDER = re.compile(
    r"(E[CK]G|LEAD|CH|CHAN|CHANNEL|COL|COLUMN|SIG|(RECORD .+, )?SIGNAL|VALUE|VOLTAGE|AMPLITUDE)[- ]?\d*|\d+"
    r"|EXG CHANNEL \d+"
)
_OTHER_LEAD = re.compile(
    r"(MOD[. ]*)?V[1-9]R?(-V[1-9])?|V[XYZ]?|-?AV[RLF]|(CM|CC|CS|CB|ML|MV)[1-6]|MCL[1-6]?|D[1-4]|A-?[SI]|E-?S"
)
_ECG_KEYWORD = re.compile(r"(?<![A-Z])E[CK]G")
_DERIVED_FROM_ECG = re.compile(r"\b(HR|RR|RATE|RESP|QUALITY|PEAKS?|ONSETS?|OFFSETS?|PHASE|STATUS|IMPEDANCE)\b")


@lru_cache(maxsize=4096)
def canonicalise_channel(name: str) -> str:
    """Return the canonical form of `name`: `aVR` for `AVR`, `II` for `MLII`, `T3` for `EEG T7-REF`.

    A name that is neither a lead nor an electrode is returned in upper case.
    """
    normalised_name = _REFERENCE.sub("", " ".join(name.upper().replace("_", " ").split()).rstrip(". "))
    if lead := _LEAD_BY_ALIAS.get(_ECG_PREFIX.sub("", normalised_name)):
        return lead
    if numbered := _NUMBERED_ECG.fullmatch(normalised_name):
        return f"ECG{numbered[1]}"
    return _canonicalise_electrodes(_EEG_PREFIX.sub("", normalised_name)) or normalised_name


def _canonicalise_electrodes(name: str) -> str | None:
    """Return the canonical form of `name` if it is an electrode or a bipolar pair, and otherwise None.

    An ear electrode in second position is the reference, and is removed.
    """
    sites = re.split(r" ?[-:] ?", name)
    if len(sites) > 2 or not all(_ELECTRODE.fullmatch(site) for site in sites):
        return None
    if sites[-1] in _EAR_ELECTRODES and sites[0] not in _EAR_ELECTRODES:
        sites.pop()
    return "-".join(_OLD_ELECTRODE_NAMES.get(site, site).replace("FP", "Fp").replace("Z", "z") for site in sites)


def is_placeholder(name: str) -> bool:
    """Return whether `name` is generic, such as `ECG1` or `ch2`, and so identifies no lead."""
    return bool(_PLACEHOLDER.fullmatch(canonicalise_channel(name)))


def is_electrode(name: str) -> bool:
    """Return whether `name` is a scalp electrode or a bipolar pair of them."""
    return _canonicalise_electrodes(canonicalise_channel(name).upper()) is not None


def is_ecg(name: str, unit: str) -> bool:
    """Return whether a channel with `name` and `unit` (as in `Recording`) is an ECG lead or a placeholder for one."""
    if unit not in (MILLIVOLTS, UNCALIBRATED):
        return False
    name = canonicalise_channel(name)
    if _ECG_KEYWORD.search(name):
        return not _DERIVED_FROM_ECG.search(name)
    return name in ECG_LEADS or is_placeholder(name) or bool(_OTHER_LEAD.fullmatch(_ECG_PREFIX.sub("", name)))


def match_channels(requested_names: Sequence[str], available_names: Sequence[str], source_name: object) -> list[int]:
    """Return the index in `available_names` of each of `requested_names`.

    An exact match takes precedence over a canonical one, which distinguishes `MLII` from `II` in a file with both. A
    missing or ambiguous channel raises `ChannelError`, with `source_name` as the prefix of the message.
    """
    try:
        return list(_find_channel_indices(tuple(requested_names), tuple(available_names)))
    except ChannelError as error:
        raise ChannelError(f"{source_name}: {error}") from None


@lru_cache(maxsize=64)
def _find_channel_indices(requested_names: tuple[str, ...], available_names: tuple[str, ...]) -> list[int]:
    keys = [canonicalise_channel(name) for name in available_names]
    candidates = {
        name: [index for index, available_name in enumerate(available_names) if available_name == name]
        or [index for index, key in enumerate(keys) if key == canonicalise_channel(name)]
        for name in requested_names
    }
    problems = [
        f"channel {name} is ambiguous: it could be "
        + " or ".join(f"{available_names[index]} (number {index + 1})" for index in indices)
        for name, indices in candidates.items()
        if len(indices) > 1
    ]
    if missing_names := [name for name, indices in candidates.items() if not indices]:
        noun = "channels" if len(missing_names) > 1 else "channel"
        problems.append(f"missing {noun} {', '.join(missing_names)}; found {', '.join(available_names)}")
        if placeholders := [name for name in available_names if is_placeholder(name) and name not in requested_names]:
            problems.append(f"a placeholder such as {placeholders[0]} is never guessed, so map it to its true name")
    if problems:
        raise ChannelError("; ".join(problems))
    return [candidates[name][0] for name in requested_names]
