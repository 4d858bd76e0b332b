"""Match a file's first lines against `DEVICE_FORMATS`, and convert the header's fields to columns."""

import csv
import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from medts.errors import DataError
from medts.signals.channel_types import ChannelType, parse_channel_type
from medts.signals.channels import MILLIVOLTS, is_ecg
from medts.signals.readers.stored import MAX_CHANNELS, check_limit, make_placeholder_name
from medts.signals.readers.table.cells import get_cell, parse_decimal, split_cells
from medts.signals.readers.table.columns import Column, Role, classify_column
from medts.signals.readers.table.devices import DEVICE_FORMATS, DeviceFormat
from medts.signals.readers.table.rates import convert_interval_to_rate
from medts.signals.units import SECONDS_PER_UNIT, standardise_unit

_FLAGS = re.IGNORECASE | re.MULTILINE
_QUOTED_CELL = re.compile(r'"([^"]*)"')
_LEAD_NAME = re.compile(r"(?<![a-z])(?:(?:ML|D)?I{1,3}|aV[RLF]|V[1-6])(?![a-z])", re.IGNORECASE)
_RANGE_MAGNITUDE = re.compile(r"^[-+±\d., ]*")
_PORT_NAME = re.compile(r"(A|CH|PORT\d+_CHN)\d+", re.IGNORECASE)
_ACCELEROMETER_AXIS_COUNT = 3
_UNSPECIFIED_SENSORS = ("RAW", "CUSTOM")


class _StatedColumn(NamedTuple):
    name: str
    unit: str = ""
    is_channel: bool = True
    declared_type: ChannelType | None = None


@dataclass(frozen=True)
class DeviceHeader:
    """The header of a file in a known format. `fields` has the named groups that `devices.py` lists."""

    format: DeviceFormat
    fields: dict[str, str]
    line_count: int  # including any lines above the header and empty lines below it

    def parse_rates(self) -> tuple[float, ...]:
        """Return the distinct sampling rates in Hz that `fields` state."""
        if "interval" in self.fields and self.fields["interval_unit"].casefold() in SECONDS_PER_UNIT:
            return (convert_interval_to_rate(self.fields["interval"], self.fields["interval_unit"]),)
        if "json" in self.fields:
            return tuple(sorted({float(device["sampling rate"]) for device in _parse_devices(self.fields["json"])}))
        return (parse_decimal(self.fields["rate"]),) if "rate" in self.fields else ()

    def parse_sample_count(self) -> int:
        """Return the sample count of the longest channel, or 0 if the header states none."""
        return max(map(int, re.findall(r"\d+", self.fields.get("sample_counts", ""))), default=0)

    def parse_start_s(self) -> float | None:
        return parse_decimal(self.fields["start_days"]) * 86_400 if "start_days" in self.fields else None

    def has_single_column(self) -> bool:
        """Return whether the header describes one channel, and neither states a time column nor separates by commas."""
        if "channel_lines" in self.fields:
            return int(self.fields["channel_count"]) == 1 and not self.fields["time_unit"]
        return self.fields.get("separator", ",").strip(" ") != ","

    def build_columns(self, rows: list[list[str]], separator: str) -> list[Column]:
        """Describe each column of the table whose first data rows are `rows`."""
        width = max(index + 1 for row in rows for index, cell in enumerate(row) if cell)  # without trailing separators
        stated_columns = self._list_stated_columns(separator, width)
        if self.fields.get("time_unit"):
            stated_columns.insert(0, _StatedColumn("time", self.fields["time_unit"], is_channel=False))
        elif self.format.has_leading_time:
            stated_columns[:0] = [_StatedColumn("time", "s", is_channel=False)] * (width - len(stated_columns))
        if self.format.default_names:
            stated_columns += [_StatedColumn("", is_channel=False)] * (width - len(stated_columns))

        columns, channel_count = [], 0
        for index, (name, unit, is_channel, declared_type) in enumerate(stated_columns):
            if is_channel:
                name = name or make_placeholder_name(channel_count)
                columns.append(Column(Role.CHANNEL, name, *standardise_unit(unit), declared_type=declared_type))
                channel_count += 1
                continue
            column = classify_column(index, name, unit, [get_cell(row, index) for row in rows])
            is_date = column.role is Role.TIME and re.fullmatch(r"\d+[-./]\d+[-./]\d+", get_cell(rows[0], index))
            is_timing = column.role is Role.COUNTER or (column.is_time and not is_date)
            columns.append(column if is_timing else replace(column, role=Role.IGNORED, must_be_constant=False))
        return columns

    def _list_stated_columns(self, separator: str, width: int) -> list[_StatedColumn]:
        if "json" in self.fields:
            return _list_sensor_columns(self.fields["json"])
        if "lead" in self.fields:
            return [_StatedColumn(_extract_lead_name(self.fields["lead"]), self.fields["unit"])]
        if "channel_lines" in self.fields:
            lines = [line.strip('"') for line in self.fields["channel_lines"].split("\n")[:-1]]
            if len(lines) != 2 * (channel_count := int(self.fields["channel_count"])):
                raise DataError(
                    f"its {self.format.name} header states {channel_count} channels; "
                    f"expected {2 * channel_count} lines of names and units, found {len(lines)}"
                )
            return list(map(_StatedColumn, lines[::2], lines[1::2]))

        names, units, ranges = (
            split_cells(self.fields.get(key, ""), separator) for key in ("names", "units", "ranges")
        )
        if not names and self.format.default_names:
            names = self._list_default_names(width)
        columns = []
        for index in range(max(len(names), len(units), len(ranges))):
            name, unit = get_cell(names, index), get_cell(units, index)
            if unit in ("", "*"):
                unit = _RANGE_MAGNITUDE.sub("", get_cell(ranges, index))
            is_channel = bool(re.fullmatch(self.format.channel_name, name, re.IGNORECASE))
            columns.append(_StatedColumn(name, unit or self.format.unit, is_channel))
        return columns

    def _list_default_names(self, width: int) -> list[str]:
        *leading_names, channel_prefix = self.format.default_names
        max_size = width - len(leading_names) - _ACCELEROMETER_AXIS_COUNT
        fitting_sizes = [size for size in self.format.board_sizes if size <= max_size]
        channel_count = int(self.fields.get("channel_count") or max(fitting_sizes, default=0))
        check_limit("channels", channel_count, MAX_CHANNELS)
        return [*leading_names, *(f"{channel_prefix} {index}" for index in range(channel_count))]


def match_device_header(lines: list[str]) -> DeviceHeader | None:
    """Return the device header within `lines`, or None if they have the signature of no format."""
    text = "".join(f"{_normalise_line(line)}\n" for line in lines)
    device_format = next((entry for entry in DEVICE_FORMATS if re.search(entry.signature, text, _FLAGS)), None)
    if device_format is None:
        return None
    if not (header := re.search(device_format.header, text, _FLAGS)):
        raise DataError(f"its {device_format.name} header is incomplete or has no samples below it; export it again")
    header_text = text[: header.end()]
    matches = [header, *(re.search(pattern, header_text, _FLAGS) for pattern in device_format.fields)]
    fields = {key: value for match in matches if match for key, value in match.groupdict().items() if value is not None}
    body_text = text[header.end() :].lstrip("\n")
    return DeviceHeader(device_format, fields, len(lines) - body_text.count("\n"))


def _normalise_line(line: str) -> str:
    """Remove the padding and the redundant quotes that a spreadsheet adds. A line of JSON keeps its quotes."""
    if '"' in line and "{" not in line:
        line = _QUOTED_CELL.sub(lambda cell: cell[0] if re.search(r"[\t,;|]", cell[1]) else cell[1], line)
    return line.rstrip("\t,;| ").lstrip(" ")


def _extract_lead_name(text: str) -> str:
    """Return `text` if it names an ECG channel, the lead within a translation such as `Ableitung I`, or `ECG`."""
    if is_ecg(text, MILLIVOLTS):
        return text
    match = _LEAD_NAME.search(text)
    return match[0] if match else "ECG"


def _parse_devices(json_line: str) -> list[dict]:
    """Parse `json_line` in lower case, and return its devices in the order of their columns."""
    if json_line.startswith('"'):
        json_line = next(csv.reader([json_line]))[0]
    try:
        devices = json.loads(json_line[json_line.index("{") : json_line.rindex("}") + 1].lower()).values()
        is_complete = all(
            device["sampling rate"] > 0
            and len(device["label"]) == len(device["sensor"]) <= len(device["column"])
            and all(isinstance(name, str) for key in ("column", "label", "sensor") for name in device[key])
            for device in devices
        )
        if devices and is_complete:
            return sorted(devices, key=lambda device: device.get("position", 0))
    except (ValueError, KeyError, TypeError):
        pass
    raise DataError(
        "its header is invalid: expected JSON with `sampling rate`, `column`, `label` and `sensor` for each device"
    )


def _list_sensor_columns(json_line: str) -> list[_StatedColumn]:
    """List the columns of all devices. The last columns of a device are its analog channels.

    A port name such as `A1` would be taken for an electrode, so the channel is named after its sensor instead.
    """
    devices = _parse_devices(json_line)
    sensor_counts = Counter(sensor for device in devices for sensor in device["sensor"])
    sensor_numbers: Counter[str] = Counter()
    columns = []
    for device in devices:
        digital_count = len(device["column"]) - len(device["label"])
        columns += [_StatedColumn(name, is_channel=False) for name in device["column"][:digital_count]]
        for label, sensor in zip(device["label"], device["sensor"], strict=True):
            sensor_numbers[sensor] += 1
            name = label
            if _PORT_NAME.fullmatch(label):
                name = sensor if sensor_counts[sensor] == 1 else f"{sensor}{sensor_numbers[sensor]}"
            is_specified = not sensor.upper().startswith(_UNSPECIFIED_SENSORS)
            sensor_type = parse_channel_type(sensor[:3]) if is_specified else None  # `ECGBIT` is BITalino's ECG.
            columns.append(_StatedColumn(name.upper(), declared_type=sensor_type))
    return columns
