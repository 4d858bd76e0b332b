"""Channel types: the type that a file declares for a channel, or else the type that its name implies."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from medts.signals.channels import MILLIVOLTS, UNCALIBRATED, canonicalise_channel, is_ecg, is_electrode, is_placeholder

MIN_ELECTRODE_BANK_SIZE = 12
"""Number of names with one letter that identifies a numbered cap, such as A1 to A32. The 10-10 system has up to 10."""


class ChannelType(StrEnum):
    EEG = "eeg"
    ECG = "ecg"
    EOG = "eog"
    EMG = "emg"
    STIM = "stim"  # triggers, markers and status words
    REFERENCE = "reference"  # ear, mastoid and reference electrodes
    OTHER = "other"  # known to be none of the above
    UNKNOWN = "unknown"  # a placeholder or an unrecognised name


class ChannelInfo(NamedTuple):
    """The metadata of one channel. `unit` is as in a `Recording`."""

    name: str
    unit: str
    type: ChannelType
    is_bad: bool
    declared_type: ChannelType | None  # None: `type` is inferred from `name`

    @property
    def may_be_ecg(self) -> bool:
        """Whether the channel is an ECG lead, or a voltage of unknown type with a placeholder name."""
        return self.type is ChannelType.ECG or (self.type is ChannelType.UNKNOWN and is_placeholder(self.name))


_DECLARED_TYPES = {
    **dict.fromkeys(("eeg", "seeg", "ecog", "dbs", "ieeg"), ChannelType.EEG),
    **dict.fromkeys(("ecg", "ekg"), ChannelType.ECG),
    **dict.fromkeys(("eog", "heog", "veog"), ChannelType.EOG),
    **dict.fromkeys(("stim", "trig", "trigger"), ChannelType.STIM),
    **dict.fromkeys(("ref", "reference"), ChannelType.REFERENCE),
    "emg": ChannelType.EMG,
}


def _compile_words(alternatives: str) -> re.Pattern[str]:
    """Compile a pattern that matches one of `alternatives` with no letter before or after it."""
    return re.compile(rf"(?<![A-Z])({alternatives})(?![A-Z])")


# The patterns apply to canonical names in upper case. The first match decides, so `EEG LOC-REF` is EOG.
_TYPE_PATTERNS = {
    ChannelType.STIM: _compile_words(r"STI|STIM|STATUS|TRIG(GER)?S?|TRG|MARK(ER)?S?|MKR|EVENTS?|PHOTIC|TTL|SYNC"),
    ChannelType.OTHER: _compile_words(
        r"RESP[A-Z]*|S[AP]O2|OSAT|(ET)?CO2|PLETH[A-Z]*|PPG|BVP|PULSE|HR|RR|IBI|RATE|ABP|ART|CVP|PAP|ICP|N?I?BP|PRESSURE|"
        r"TEMP[A-Z]*|GSR|EDA|(AIR)?FLOW|THERM[A-Z]*|NASAL|SNOR[A-Z]*|THO(R|RAX)?|ABD[A-Z]*|EFFORT|POS(ITION)?|"
        r"ACC(EL[A-Z]*)?[XYZ]?|GYRO[XYZ]?|SOUND|AUDIO|MIC|LIGHT|MEG|MCG|MISC|BATTERY|COUNTER|INTERPOLATED|CQ|"
        r"QUALITY|IMPEDANCE|BURSTS|SUPPR"
    ),
    ChannelType.EOG: re.compile(r"EOG|(?<![A-Z])([LR]OC|[HV]EO[LRU]?|EYE)(?![A-Z])|^E[12][-:][AM][12]$"),
    ChannelType.EMG: re.compile(r"EMG|(?<![A-Z])(CHIN|SUBMENTAL|[LR]?LEG|[LR]AT|TIB(IALIS)?)(?![A-Z])"),
}
_REFERENCE_SITE = r"\$?([AM][12]|[LR]M|[LR]PA|REF(ERENCE)?|GND|GROUND|CMS|DRL)"
_REFERENCE = re.compile(rf"((EEG|POL)[- :]*)?{_REFERENCE_SITE}( ?[-:+] ?{_REFERENCE_SITE})?")
# Sites of the 10-05 system, and cerebellar, sphenoidal and nasopharyngeal electrodes.
_EXTENDED_SITE = r"(N|FP|AF[PF]?|F?F[CT]|FCC|FTT|C?CP|CPP|T?TP|TPP|P?PO|POO|OI|CB|SP|PG|[FCTPOI])(Z|[1-9]|10)H?"
_EXTENDED_ELECTRODE = re.compile(rf"{_EXTENDED_SITE}( ?[-:] ?({_EXTENDED_SITE}|{_REFERENCE_SITE}))?")
_LIMB_LEADS = {"I", "II", "III", "AVR", "AVL", "AVF"}
_IEC_CHEST_LEADS = {f"C{number}" for number in range(1, 7)}
_BANK_ELECTRODE = re.compile(r"(?:EEG[- :]*)?([A-H])\d{1,3}")


@lru_cache(maxsize=64)
def describe_channels(
    names: tuple[str, ...],
    units: tuple[str, ...],
    declared_types: tuple[ChannelType | None, ...] = (),
    bad_flags: tuple[bool, ...] = (),
) -> tuple[ChannelInfo, ...]:
    """Resolve the type of each channel of one recording.

    A declared type takes precedence over the name, except that an EEG channel at an ear or mastoid is a reference.
    An empty `declared_types` or `bad_flags` means that no channel has a declared type or is bad.
    """
    keys = [canonicalise_channel(name).upper() for name in names]
    type_by_key = _infer_types_from_montage(keys)
    declared_types = declared_types or (None,) * len(names)
    bad_flags = bad_flags or (False,) * len(names)
    channels = []
    for name, key, unit, declared_type, is_bad in zip(names, keys, units, declared_types, bad_flags, strict=True):
        if key in type_by_key:
            channel_type = ChannelType(declared_type or type_by_key[key])
        else:
            channel_type = ChannelType(declared_type or _infer_channel_type(key))
            if channel_type in (ChannelType.EEG, ChannelType.UNKNOWN) and _REFERENCE.fullmatch(key):
                channel_type = ChannelType.REFERENCE
        if unit not in (MILLIVOLTS, UNCALIBRATED) and channel_type is not ChannelType.STIM:
            channel_type = ChannelType.OTHER
        channels.append(ChannelInfo(name, unit, channel_type, is_bad, declared_type))
    return tuple(channels)


def parse_channel_type(type_name: str) -> ChannelType | None:
    """Convert a channel type of MNE, BIDS or EEGLAB, in any letter case. Return None if it specifies no type."""
    type_name = type_name.strip().casefold()
    if type_name in ("", "n/a", "unknown"):
        return None
    return _DECLARED_TYPES.get(type_name, ChannelType.OTHER)


def rename_channels(channels: Sequence[ChannelInfo], names: Sequence[str]) -> tuple[ChannelInfo, ...]:
    """Return `channels` with the new `names`, from which each undeclared type is inferred again."""
    _, units, _, bad_flags, declared_types = zip(*channels, strict=True)
    return describe_channels(tuple(names), units, declared_types, bad_flags)


def _infer_types_from_montage(keys: Sequence[str]) -> dict[str, ChannelType]:
    """Return the types of those `keys` whose meaning depends on the other channels of the recording.

    In a numbered cap, `A1` is no ear and `D1` no limb lead. Beside scalp electrodes, `CB1` is a cerebellar electrode.
    Beside limb leads, with no other electrode and no `V1`, `C1` to `C6` are the IEC names of the chest leads.
    """
    letters = {key: match[1] for key in keys if (match := _BANK_ELECTRODE.fullmatch(key))}
    bank_sizes = Counter(letters.values())
    cap_electrodes = [key for key, letter in letters.items() if bank_sizes[letter] >= MIN_ELECTRODE_BANK_SIZE]
    type_by_key = dict.fromkeys(cap_electrodes, ChannelType.EEG)
    electrodes = set(filter(is_electrode, keys))
    if electrodes <= _IEC_CHEST_LEADS and "V1" not in keys and len(_LIMB_LEADS.intersection(keys)) > 1:
        type_by_key |= dict.fromkeys(electrodes, ChannelType.ECG)
    elif electrodes:
        type_by_key |= dict.fromkeys(("CB1", "CB2"), ChannelType.EEG)
    return type_by_key


@lru_cache(maxsize=4096)
def _infer_channel_type(key: str) -> ChannelType:
    """Infer a type from `key`, a canonical name in upper case."""
    if is_placeholder(key) and not key.startswith("ECG"):
        return ChannelType.UNKNOWN
    if is_ecg(key, MILLIVOLTS):
        return ChannelType.ECG
    for channel_type, pattern in _TYPE_PATTERNS.items():
        if pattern.search(key):
            return channel_type
    if "ECG" in key or "EKG" in key:  # a series derived from the ECG, such as `ECG_R_Peaks`
        return ChannelType.OTHER
    if "EEG" in key or is_electrode(key) or _EXTENDED_ELECTRODE.fullmatch(key):
        return ChannelType.EEG
    return ChannelType.UNKNOWN
