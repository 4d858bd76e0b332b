"""The text layouts of devices and recording programs: one entry of `DEVICE_FORMATS` each.

An entry is a set of regular expressions over the first lines of a file. They ignore letter case, and the lines have no
trailing separators and no redundant quotes. `device_header.py` interprets the named groups:

=================  =====================================================================================================
`rate`             The sampling rate in Hz.
`interval`         The sampling interval, in `interval_unit`.
`names`, `units`   One cell for each channel.
`separator`        The separator of the header's cells.
`ranges`           One cell for each channel, such as `2.000 V`. Its unit applies where `units` has none.
`channel_lines`    A line with a name and a line with a unit for each channel.
`channel_count`    The number of channels.
`lead`             The only channel's ECG lead, in any language; `unit` is its unit.
`json`             An object for each device, with its rate, its columns, and the label and sensor of each channel.
`time_unit`        The unit of the first column, which is time. Empty if there is no time column.
`sample_counts`    One cell for each channel.
`start_days`       The time of the first sample, in days.
=================  =====================================================================================================
"""

from dataclasses import dataclass

_SEP = r" ?[\t,;| ] ?"
_NUMBER = r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"
_KEY = r"[^\t,;|\n]+[\t,;|] ?"  # the first cell of a line
_HERTZ = r"(?:h[eéz]|[^\x00-\x7f])[^\d\n]*"  # `Hz`, `hertz`, `hercios`, or a word in another script
_SAMPLE_LINE = rf'"?[-+−]?{_NUMBER}"?$'
_SAMPLE_COUNT = r"\d+(?: samples?)?"


@dataclass(frozen=True)
class DeviceFormat:
    name: str
    signature: str  # identifies the format
    header: str  # matches up to the end of the last line before the samples
    fields: tuple[str, ...] = ()  # each is optional, and searched for in the match of `header`
    channel_name: str = ".*"  # A column with any other name is a time, a counter or ignored.
    unit: str = ""  # of every channel, if the header states none
    default_names: tuple[str, ...] = ()  # without `names`; the last is repeated and numbered for each channel
    board_sizes: tuple[int, ...] = ()  # the possible channel counts, for a header without `channel_count`
    separator: str | None = None  # None: detected
    row_suffix: str | None = None  # removed from each row
    block_start: str | None = None  # matches the first line of a repeated header
    has_leading_time: bool = False  # Columns before the named ones are times in seconds.
    has_arrival_times: bool = False  # A timestamp is the arrival of a packet, not the time of a sample.


DEVICE_FORMATS = (
    DeviceFormat(
        name="Apple Watch",
        # The keys are translated, so the order of the lines identifies them: device, rate, lead, unit.
        signature=(
            rf'^{_KEY}"?(?:Apple )?Watch ?\d.*\n{_KEY}.*\d.*\n+{_KEY}.*\n{_KEY}\D'
            rf'|^{_KEY}"?{_NUMBER} ?{_HERTZ}\n\n+{_KEY}.+\n{_KEY}[^\d\n]+\n\n{_SAMPLE_LINE}'
            rf"|^Lead[\t,;|].+\nUnit[\t,;|].+\n+{_SAMPLE_LINE}"
        ),
        header=rf"^{_KEY}(?P<lead>.*)\n{_KEY}(?P<unit>[^\d\n]+)\n(?=\n*(?:[^\t,;|\n]+\n)?\"?[-+−]?\d)",
        fields=(rf'^{_KEY}"?(?P<rate>{_NUMBER}) ?{_HERTZ}\n+.+\n.+\n\Z',),
        separator="\t",  # There is one column, and a comma in it is a decimal mark.
        row_suffix=r"[\s,;|]+$|[,;|\t]\"\"\s*$",
    ),
    DeviceFormat(
        name="AcqKnowledge",
        signature=r"/sample\"?\n+\d+ channels?$",
        header=(
            rf"(?P<interval>{_NUMBER}) ?(?P<interval_unit>[^\W\d]+)/sample\"?\n(?P<channel_count>\d+) channels?\n"
            rf"(?P<channel_lines>(?:.*\n)*?)(?P<time_unit>[^\W\d]*?)(?:{_SEP})?CH\d+(?:{_SEP}CH\d+)*\n"
            rf"(?:(?:{_SEP})?(?P<sample_counts>{_SAMPLE_COUNT}(?:{_SEP}{_SAMPLE_COUNT})*)\n|(?=\"?-?\d))"
        ),
    ),
    DeviceFormat(
        name="LabChart",
        signature=r"^Interval=.*\n+(?:\w+=.*\n+)*?(?:ChannelTitle|Range)=",
        header=rf'^Interval={_SEP}"?(?P<interval>{_NUMBER}) ?(?P<interval_unit>[^\W\d]+)"?\n+(?:\w+=.*\n+)+',
        fields=(
            rf"^ChannelTitle=(?P<separator>{_SEP})(?P<names>.*)",
            rf"^UnitName={_SEP}(?P<units>.*)",
            rf"^Range={_SEP}(?P<ranges>.*)",
            rf'^ExcelDateTime={_SEP}"?(?P<start_days>{_NUMBER})',
        ),
        row_suffix=r'[\t,;| ] *"?#[*\d].*',  # a comment on all channels (`#*`) or on one (`#2`)
        block_start=r'\W?"?Interval=',
        has_leading_time=True,
    ),
    DeviceFormat(
        name="OpenBCI",
        signature=r"^%OpenBCI",
        header=r"^%OpenBCI.*\n(?:\"?%.*\n|\n)*(?:(?P<names>.*EXG Channel.*)\n)?",
        fields=(r"^%Number of channels ?= ?(?P<channel_count>\d+)",),
        channel_name=r"EXG Channel \d+",
        unit="µV",
        default_names=("Sample Index", "EXG Channel"),
        board_sizes=(4, 8, 16),
        has_arrival_times=True,
    ),
    DeviceFormat(
        name="OpenSignals",
        signature=r"^# ?OpenSignals Text File Format",
        header=r"^(?P<json>\"?# ?\{.*)\n# ?EndOfHeader\n",
    ),
)
