"""Select a classifier's default input channels: the good channels of one modality that most recordings have."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from medts.signals.channel_types import ChannelInfo, ChannelType
from medts.signals.channels import canonicalise_channel
from medts.signals.recording import MILLIVOLTS

CANDIDATE_TYPES = (ChannelType.EEG, ChannelType.ECG, ChannelType.UNKNOWN)
DOMINANCE_RATIO = 2
"""EEG takes precedence over ECG, and both over unknown types, unless outnumbered by more than this factor."""
MIN_UNKNOWN_CHANNEL_COUNT = 4
"""Beside EEG or ECG, fewer channels of unknown type are auxiliary inputs."""

Montage = tuple[ChannelInfo, ...]
"""The channels of one recording under their canonical names, each name once."""


@lru_cache(maxsize=64)
def build_montage(channels: tuple[ChannelInfo, ...]) -> Montage:
    """Convert `channels` to canonical names. Recordings with equal channels share one cached result."""
    renamed = (channel._replace(name=canonicalise_channel(channel.name)) for channel in channels)
    return tuple({channel.name: channel for channel in renamed}.values())


def select_default_channels(montages: Iterable[Montage], max_excluded_share: float = 0) -> tuple[str, ...]:
    """Return the canonical names of the default input channels; none if no channel qualifies.

    Parameters
    ----------
    montages
        One montage per recording of the cohort.
    max_excluded_share
        The fraction of the recordings that may be excluded because a selected channel is marked bad in them.
    """
    montage_counts = Counter(montages)
    return _drop_bad_channels(_select_modality(montage_counts), montage_counts, max_excluded_share)


def _select_modality(montage_counts: Counter[Montage]) -> list[str]:
    """Return the channels of the main modality that most recordings have. Calibrated ones take precedence."""
    type_counts: dict[str, Counter[ChannelType]] = {}
    calibrated_counts: Counter[str] = Counter()
    for montage, recording_count in montage_counts.items():
        for channel in montage:
            if channel.type in CANDIDATE_TYPES:
                type_counts.setdefault(channel.name, Counter())[channel.type] += recording_count
                if channel.unit == MILLIVOLTS:
                    calibrated_counts[channel.name] += recording_count
    majority = montage_counts.total() / 2
    types = {name: counts.most_common(1)[0][0] for name, counts in type_counts.items() if counts.total() > majority}
    calibrated = {name for name in types if calibrated_counts[name] > majority}
    if calibrated:  # A channel with neither a type nor a unit is unlikely to be a biosignal.
        types = {name: kind for name, kind in types.items() if kind is not ChannelType.UNKNOWN or name in calibrated}

    eeg_count, ecg_count, unknown_count = map(list(types.values()).count, CANDIDATE_TYPES)
    known_count = max(eeg_count, ecg_count)
    is_mostly_unknown = unknown_count >= MIN_UNKNOWN_CHANNEL_COUNT and unknown_count > DOMINANCE_RATIO * known_count
    if not known_count or is_mostly_unknown:
        selected_types = {ChannelType.UNKNOWN, ChannelType.EEG}  # such as the cap E1 to E128, with Cz
    elif ecg_count > DOMINANCE_RATIO * eeg_count:
        selected_types = {ChannelType.ECG}
    else:
        selected_types = {ChannelType.EEG}
    names = [name for name, channel_type in types.items() if channel_type in selected_types]
    return [name for name in names if name in calibrated] or names


def _drop_bad_channels(
    names: Sequence[str], montage_counts: Counter[Montage], max_excluded_share: float
) -> tuple[str, ...]:
    """Remove bad channels from `names`. A recording in which a remaining channel is bad will be excluded.

    A channel that is bad in most recordings is always removed. Then the channel that is bad most often is removed
    until at most `max_excluded_share` of the recordings are affected, or only half of the channels remain.
    """
    recording_count = montage_counts.total()
    bad_sets = [
        ({channel.name for channel in montage if channel.is_bad}, count) for montage, count in montage_counts.items()
    ]

    def count_bad_recordings(name: str) -> int:
        return sum(count for bad_names, count in bad_sets if name in bad_names)

    retained = [name for name in names if count_bad_recordings(name) <= recording_count / 2]
    min_channel_count = len(retained) / 2
    # A recording in which most channels are bad is excluded in any case, and must not cost the others a channel.
    bad_sets = [pair for pair in bad_sets if len(pair[0].intersection(retained)) <= min_channel_count]
    while len(retained) - 1 >= min_channel_count and retained:
        affected_count = sum(count for bad_names, count in bad_sets if not bad_names.isdisjoint(retained))
        if affected_count <= max_excluded_share * recording_count:
            break
        retained.remove(max(retained, key=count_bad_recordings))
    return tuple(retained)
