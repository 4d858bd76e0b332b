"""The sampling rate that a table states in its preamble, and its agreement with the caller's `rate_hz`."""

import re
from collections.abc import Sequence

from medts.errors import DataError
from medts.signals.readers.table.cells import parse_decimal
from medts.signals.units import SECONDS_PER_UNIT

RATE_TOLERANCE = 0.01
"""The largest relative difference between two rates that agree."""

MIN_SIGNAL_RATE_HZ = 10
"""No ECG or EEG is sampled more slowly, so an interpretation that implies a lower rate is wrong."""

_MAX_AMBIGUOUS_RATE_HZ = 50  # `25,000 Hz` may be 25 Hz or 25 kHz; `250,000 Hz` is 250 Hz.
_MIN_ROUNDED_INTERVAL_DIGITS = 4
_MAX_STATEMENT_LINE_LENGTH = 2000

_NUMBER = (
    r"(?<![\d.])(?P<number>(?:\d{1,2}[ ,.']\d{3}[.,]\d+|\d{1,2}[ ']\d{3}(?!\d)|\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?)"
)
_RATE_UNIT = r"(?:k?hz|k?hertz|k?sps|k?sa?/s|1/s|samples? ?(?:/|per) ?s(?:ec(?:ond)?)?)(?![a-z])"
_TIME_UNIT = rf"(?:{'|'.join(SECONDS_PER_UNIT)})(?![a-z])"
_RATE_KEY = (
    r"sampl(?:e|es|ing)[ _.-]{0,2}(?:rate|freq(?:uency|\.)?)|samples[ _]?per[ _]?sec(?:ond)?|sampled at|"
    r"(?:acquisition|recording|data)[ _]?(?:rate|frequency)|f_?s|sfreq|s_?rate|sps|"
    r"(?:abtast|mess)(?:rate|frequenz)|fr[eé]quence d.[eé]chantillonnage|(?:frecuencia|tasa) de muestreo|"
    r"frequenza di campionamento|(?:taxa|frequ[eê]ncia) de amostragem|(?:sample|bemonsterings)frequentie|"
    r"samplingsfrekvens|частота дискретизации|采样(?:频|速)?率|サンプリング(?:周波数|レート)"
)
_INTERVAL_KEY = r"sampl(?:e|ing)[ _-]?(?:interval|period)|abtastintervall|time[ _]?step|^\W*(?:interval|dt)"
_DELIMITER = r"(?P<delimiter>[\s:=,;|\"']{0,8}(?:(?:is|of) )?)"
_END_OF_VALUE = r"(?= ?(?:$|[\t,;|\"')}(]|\.(?!\d))| +\w+ ?[=:])"


def _compile_statement(key: str, unit: str) -> re.Pattern[str]:
    """Compile a pattern for `key` and a number, with `unit` after either. Without a unit, no word may follow."""
    return re.compile(
        rf"(?<![a-z])(?:{key})(?:[ _]?(?:in )?[(\[]?(?P<key_unit>{unit})[)\]]?)?{_DELIMITER}{_NUMBER}"
        rf"(?:[\s,;\"(\[]{{0,3}}(?P<unit>{unit})|{_END_OF_VALUE})",
        re.IGNORECASE,
    )


_RATE_STATEMENT = _compile_statement(_RATE_KEY, _RATE_UNIT)
_UNQUALIFIED_RATE_STATEMENT = _compile_statement(r"^\W*(?:rate|freq(?:uency)?)", _RATE_UNIT)
_INTERVAL_STATEMENT = _compile_statement(_INTERVAL_KEY, _TIME_UNIT)
_BARE_RATE = re.compile(rf"^[#%/\s\"]*{_NUMBER} ?(?P<unit>{_RATE_UNIT})\W*$", re.IGNORECASE)
_BARE_INTERVAL = re.compile(rf"{_NUMBER} ?(?P<unit>{_TIME_UNIT}) ?(?:/|per) ?sample", re.IGNORECASE)
_DIGIT_GROUP_MARK = re.compile(r"[ ']|(?<=\d)[.,](?=\d{3}[.,])")


def find_stated_rates(preamble: Sequence[str], separator: str) -> tuple[float, ...]:
    """Return the distinct sampling rates in Hz that the lines of `preamble` may state, in ascending order."""
    return tuple(sorted({rate_hz for line in preamble for rate_hz in _parse_rate_statements(line, separator)}))


def _parse_rate_statements(line: str, separator: str) -> list[float]:
    rates_hz = []
    line = line[:_MAX_STATEMENT_LINE_LENGTH]
    for pattern in (_RATE_STATEMENT, _UNQUALIFIED_RATE_STATEMENT, _BARE_RATE, _INTERVAL_STATEMENT, _BARE_INTERVAL):
        for match in pattern.finditer(line):
            number, unit = match["number"], (match["unit"] or match.groupdict().get("key_unit") or "").casefold()
            if not unit and pattern is not _RATE_STATEMENT:
                continue  # `Rate: 72` may be a heart rate.
            if unit in SECONDS_PER_UNIT:
                rates_hz.append(convert_interval_to_rate(number, unit))
            elif separator == "," and not match["unit"] and match["delimiter"].strip() == ",":
                rates_hz += [rate for cell in number.split(",") for rate in _interpret_rate(cell, unit)]
            else:
                rates_hz += _interpret_rate(number, unit)
    return [rate_hz for rate_hz in rates_hz if rate_hz > 0]


def _interpret_rate(number: str, unit: str) -> list[float]:
    """Return the rates in Hz that `number` may mean. There are two if a mark may be decimal or group thousands."""
    rate = parse_decimal(_DIGIT_GROUP_MARK.sub("", number))
    if unit.startswith("k"):
        return [round(rate * 1000, 9)]
    if not re.fullmatch(r"[1-9]\d?[.,]\d{3}", number) or rate >= _MAX_AMBIGUOUS_RATE_HZ:
        return [rate]
    grouped_rate = float(round(rate * 1000))
    return [grouped_rate] if rate < MIN_SIGNAL_RATE_HZ else [rate, grouped_rate]


def convert_interval_to_rate(number: str, unit: str) -> float:
    """Convert a sampling interval to Hz, or to 0 if it is 0. A rounded one, such as 2.77778 ms, gives exactly 360."""
    interval, unit_s = parse_decimal(_DIGIT_GROUP_MARK.sub("", number)), SECONDS_PER_UNIT[unit.casefold()]
    if not interval:
        return 0.0
    rate_hz = round(1 / (interval * unit_s), 9)
    digit_count = len(re.sub(r"\D", "", number.lower().partition("e")[0]).strip("0"))
    if digit_count >= _MIN_ROUNDED_INTERVAL_DIGITS and (integer_rate_hz := round(rate_hz)):
        rounded_interval = float(f"{1 / (integer_rate_hz * unit_s):.{digit_count}g}")
        if rounded_interval == interval:
            return float(integer_rate_hz)
    return rate_hz


def resolve_rate(stated_rates_hz: Sequence[float], specified_rate_hz: float | None) -> float:
    """Return the rate of a table without a time column, from its preamble and the caller's `rate_hz`."""
    stated_text = " or ".join(f"{rate_hz:g}" for rate_hz in stated_rates_hz)
    if specified_rate_hz is not None:
        if stated_rates_hz and not any(rates_agree(specified_rate_hz, rate_hz) for rate_hz in stated_rates_hz):
            raise DataError(f"rate_hz is {specified_rate_hz:g}, but the file states {stated_text} Hz; omit rate_hz")
        return specified_rate_hz
    if not stated_rates_hz:
        raise DataError("it has no time column and states no sampling rate; give the rate as rate_hz")
    if len(stated_rates_hz) > 1:
        raise DataError(f"its stated sampling rate is ambiguous: {stated_text} Hz; give the rate as rate_hz")
    return stated_rates_hz[0]


def rates_agree(rate_hz: float, reference_rate_hz: float) -> bool:
    return abs(rate_hz / reference_rate_hz - 1) <= RATE_TOLERANCE
