"""Write signals in the text layouts of devices, and save them in any separator, decimal mark, encoding and case."""

import csv
import io
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from hypothesis import strategies as st

from tests.signals.writers import PATIENT

ROW_COUNT = 300
EPOCH_S = 1_700_000_000
MILLIVOLTS_PER_UNIT = {"V": 1e3, "Volts": 1e3, "mV": 1, "µV": 1e-3}

APPLE_WATCH_LOCALES = {  # the keys of the rate, lead and unit lines, and their values
    "en": ("Sample Rate", "{} hertz", "Lead", "Lead I", "Unit", "µV"),
    "de": ("Messrate", "{}\xa0Hertz", "Ableitung", "Ableitung I", "Einheit", "µV"),
    "fr": ("Fréquence d'échantillonnage", "{} hertz", "Dérivation", "Dérivation I", "Unité", "µV"),
    "es": ("Frecuencia de muestreo", "{} hercios", "Derivación", "Derivación I", "Unidad", "µV"),
    "ru": ("Частота замеров", "{} герц", "Отведение", "Отведение I", "Единица", "мкВ"),
    "zh": ("采样速率", "{}赫兹", "导联", "导联I", "单位", "µV"),
}


class Numeric(str):
    """A cell whose decimal point follows the locale."""


@dataclass
class Export:
    """The rows of a file, and the recording that it must give. A row that is a `str` is written verbatim."""

    rows: list
    rate_hz: float
    channels: list
    signal: np.ndarray
    units: list


@dataclass
class Dialect:
    separator: str = "\t"
    decimal_mark: str = "."
    encoding: str = "utf-8"
    line_ending: str = "\n"
    change_case: object = field(default=str)
    has_trailing_separator: bool = False
    quoting: int = csv.QUOTE_MINIMAL

    def format_rows(self, rows):
        output = io.StringIO()
        writer = csv.writer(output, delimiter=self.separator, quoting=self.quoting, lineterminator="\n")
        for row in rows:
            if isinstance(row, str):
                output.write(f"{row}\n")
                continue
            cells = [cell.replace(".", self.decimal_mark) if isinstance(cell, Numeric) else cell for cell in row]
            writer.writerow([*cells, ""] if self.has_trailing_separator else cells)
        return output.getvalue()

    def save_rows(self, rows, path):
        """A legacy encoding that lacks a character falls back to UTF-8. `µ` has no upper case in those encodings."""
        text = "µ".join(map(self.change_case, self.format_rows(rows).split("µ"))).replace("\n", self.line_ending)
        try:
            path.write_bytes(text.encode(self.encoding))
        except UnicodeEncodeError:
            path.write_bytes(text.encode())
        return path


DIALECTS = st.builds(
    Dialect,
    separator=st.sampled_from("\t,;"),
    decimal_mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_ending=st.sampled_from(["\n", "\r\n", "\r"]),
    change_case=st.sampled_from([str, str.upper, str.lower]),
    has_trailing_separator=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)


def make_signal(channel_count, row_count=ROW_COUNT):
    """Return values of shape [channels, time] that four decimals represent exactly."""
    return np.random.default_rng(channel_count).normal(0, 2, (channel_count, row_count)).round(4)


def format_numbers(values, number_format=".4f"):
    return [Numeric(format(value, number_format)) for value in values]


def _convert_units(signal, units):
    """Return `signal` and `units` as a `Recording` has them."""
    scales = np.array([[MILLIVOLTS_PER_UNIT.get(unit, 1)] for unit in units])
    return signal * scales, ["mV" if unit in MILLIVOLTS_PER_UNIT else unit for unit in units]


def make_apple_watch(locale="en", rate_hz=512, decimal_mark="."):
    """The samples and the rate are unquoted, even with a decimal comma."""
    rate_key, rate_value, lead_key, lead, unit_key, unit = APPLE_WATCH_LOCALES[locale]
    signal = make_signal(1) * 100
    rows = [["Name", PATIENT], ["Date", "17.06.1961"], ["Symptoms", ""], ["Version", "1.90"], ["Device", "Watch6,1"]]
    rows += [f"{rate_key},{rate_value.format(rate_hz).replace('.', decimal_mark)}", "", ""]
    rows += [[lead_key, lead], [unit_key, unit], ""]
    rows += [f"{value:.3f}".replace(".", decimal_mark) for value in signal[0]]
    return Export(rows, rate_hz, ["I"], signal / 1000, ["mV"])


def make_acqknowledge(channels, rate_hz=500, time_unit="min", count_format="{}", start_s=0):
    """`channels` is a list of (name, unit). An empty `time_unit` omits the time column."""
    names, units = zip(*channels, strict=True)
    signal = make_signal(len(channels))
    rows = [[f"{PATIENT}.acq"], [Numeric(f"{1000 / rate_hz:g} msec/sample")], [f"{len(channels)} channels"]]
    rows += [[cell] for channel in channels for cell in channel]
    labels = [f"CH{index + 1}" for index in range(len(channels))]
    counts = [count_format.format(ROW_COUNT)] * len(channels)
    rows += [[time_unit, *labels], ["", *counts]] if time_unit else [labels, counts]
    unit_s = {"min": 60, "sec": 1}.get(time_unit, 1e-3)
    for index, samples in enumerate(signal.T):
        times = [(start_s + index / rate_hz) / unit_s] if time_unit else []
        rows.append(format_numbers([*times, *samples], "g"))
    return Export(rows, rate_hz, list(names), *_convert_units(signal, units))


def make_labchart(channels, rate_hz=1000, first_time_s=0, unit_source="UnitName", block_start_s=0):
    """`unit_source` is `UnitName`, `*` or `Range`. A `first_time_s` of None omits the time column."""
    names, units = zip(*channels, strict=True)
    signal = make_signal(len(channels))
    rows = [
        ["Interval=", Numeric(f"{1 / rate_hz:g} s")],
        ["ExcelDateTime=", Numeric(f"{45360.5 + block_start_s / 86_400:.16e}"), "03/09/24 12:00:00.000000"],
        ["TimeFormat=", "StartOfBlock"],
        ["DateFormat=", ""],
        ["ChannelTitle=", *names],
        ["Range=", *(Numeric(f"2.000 {'V' if unit_source == 'UnitName' else unit}") for unit in units)],
    ]
    if unit_source != "Range":
        rows.append(["UnitName=", *(units if unit_source == "UnitName" else "*" * len(units))])
        rows += [[key, *"*" * len(units)] for key in ("TopValue=", "BottomValue=")]
    for index, samples in enumerate(signal.T):
        times = [] if first_time_s is None else [first_time_s + index / rate_hz]
        comments = [f"#* {PATIENT}, seated; 5.5"] if index % 250 == 0 else []
        rows.append([*format_numbers([*times, *samples]), *comments])
    return Export(rows, rate_hz, list(names), *_convert_units(signal, units))


def make_openbci(version=5, channel_count=8, rate_hz=250, burst_size=10):
    signal = make_signal(channel_count) * 100
    names = [f"EXG Channel {index}" for index in range(channel_count)]
    rows = ["%OpenBCI Raw EEG Data", f"%Number of channels = {channel_count}", f"%Sample Rate = {rate_hz:.1f} Hz"]
    if version == 5:
        accelerations = [f"Accel Channel {index}" for index in range(3)]
        trailing_names = ["Other", "Other", "Analog Channel 0", "Timestamp", "Other", "Timestamp (Formatted)"]
        rows += ["%Board = OpenBCI_GUI$BoardCytonSerial", ["Sample Index", *names, *accelerations, *trailing_names]]
    for index, samples in enumerate(signal.T):
        arrival_s = EPOCH_S + (index // burst_size + 1) * burst_size / rate_hz
        date, clock_time = f"{datetime.fromtimestamp(arrival_s, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-3].split()
        row = [str(index % 256), *format_numbers([*samples, 0.024, -0.112, 0.988])]
        if version == 5:
            rows.append([*row, *format_numbers([192, 0, 0, arrival_s, 0]), f"{date} {clock_time}"])
        else:
            rows.append([*row, clock_time, f"{arrival_s * 1000:.0f}"])
    return Export(rows, rate_hz, names, signal / 1000, ["mV"] * channel_count)


def make_opensignals(sensors_by_device=(("ECG",),), rate_hz=1000, digital_lines=("I1", "I2", "O1", "O2")):
    sensors = [sensor for device_sensors in sensors_by_device for sensor in device_sensors]
    signal = (make_signal(len(sensors)) * 50 + 512).round()
    devices, columns, channel_values = {}, [], iter(signal)
    for position, device_sensors in enumerate(sensors_by_device):
        labels = [f"A{index + 1}" for index in range(len(device_sensors))]
        devices[f"00:00:5E:00:53:0{position}"] = {
            "sensor": device_sensors,
            "column": ["nSeq", *digital_lines, *labels],
            "comments": PATIENT,
            "position": position,
            "sampling rate": rate_hz,
            "label": labels,
        }
        columns += [np.arange(ROW_COUNT) % 16, *np.zeros((len(digital_lines), ROW_COUNT))]
        columns += [next(channel_values) for _ in labels]
    header = json.dumps(dict(reversed(devices.items())))
    rows = ["# OpenSignals Text File Format", f"# {header}", "# EndOfHeader"]
    rows += [format_numbers(row, ".0f") for row in np.transpose(columns)]
    return Export(rows, rate_hz, sensors, signal, [""] * len(sensors))


_CHANNELS = st.lists(
    st.tuples(
        st.sampled_from(["ECG", "Blood Pressure", "ECG, chest", "C3"]), st.sampled_from(["V", "mV", "µV", "mmHg"])
    ),
    min_size=1,
    max_size=5,
)

EXPORTS = {
    "Apple Watch": st.builds(
        make_apple_watch,
        st.sampled_from(list(APPLE_WATCH_LOCALES)),
        st.sampled_from([512, 511.992, 513.5]),
        st.sampled_from(".,"),
    ),
    "AcqKnowledge": st.builds(
        make_acqknowledge,
        _CHANNELS,
        st.sampled_from([125, 256, 360, 500, 2000]),
        st.sampled_from(["", "min", "sec", "ms", "milliSec"]),
        st.sampled_from(["{}", "{} samples"]),
        st.sampled_from([0, 80_000]),
    ),
    "LabChart": st.builds(
        make_labchart,
        _CHANNELS,
        st.sampled_from([100, 400, 1000, 20_000]),
        st.sampled_from([None, 0, -2, 423.5]),
        st.sampled_from(["UnitName", "*", "Range"]),
    ),
    "OpenBCI": st.builds(
        make_openbci,
        st.sampled_from([4, 5]),
        st.sampled_from([4, 8, 16]),
        st.sampled_from([125, 200, 250, 1000]),
        st.sampled_from([1, 10, 120]),
    ),
    "OpenSignals": st.builds(
        make_opensignals,
        st.sampled_from([[["ECG"]], [["EDA", "ECG", "EMG"]], [["EEG", "RESP"], ["ECG"]]]),
        st.sampled_from([100, 700, 1000]),
        st.sampled_from([["DI"], ["I1", "I2", "O1", "O2"]]),
    ),
}
"""A strategy for each name in `DEVICE_FORMATS`."""
