"""Convert the spellings of units in files to the units of a `Recording`."""

import unicodedata

from medts.signals.channels import MILLIVOLTS, UNCALIBRATED

SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "millisec", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "μsec", "microsec", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("hrs", "hours"), 3600.0),
}
"""Keyed by the case-folded name of a time unit."""

_MILLIVOLTS_PER_UNIT = {
    prefix + volt: scale
    for scale, prefixes in {
        1e3: [""],
        1.0: ["m", "milli"],  # "MV" too: no recording is in megavolts
        1e-3: ["u", "μ", "mc", "micro", "âμ", "\x83ê", "æ"],  # the last three: UTF-8, Shift JIS and DOS read as Latin-1
        1e-6: ["n", "nano"],
    }.items()
    for prefix in prefixes
    for volt in ("v", "volt", "volts")
} | {"мв": 1.0, "мкв": 1e-3, "毫伏": 1.0, "微伏": 1e-3}

_NON_VOLTAGE_UNITS = {
    *("mmhg", "cmh2o", "pa", "hpa", "kpa", "bar", "mbar"),
    *("%", "nu", "bpm", "rpm", "hz", "/min", "1/min", "s", "ms", "db", "boolean"),
    *("c", "°c", "degc", "deg_c", "f", "°f", "degf", "k", "deg", "°"),
    *("l", "ml", "l/s", "l/min", "ml/s", "ml/min", "lpm"),
    *("g", "mg", "m", "cm", "mm", "m/s", "m/s2", "m/s^2", "n", "lux"),
    *("ohm", "kohm", "ω", "kω", "us", "μs", "aru", "t", "ft", "t/m", "ft/cm", "v/m2", "mol"),
}


def standardise_unit(unit: str) -> tuple[str, float]:
    """Return the unit that a `Recording` uses for `unit`, and the factor that converts values to it.

    Voltages become mV, other known units stay as they are, and a blank or unknown unit is uncalibrated.
    """
    key = "".join(unicodedata.normalize("NFKC", unit).casefold().split())
    if key in _MILLIVOLTS_PER_UNIT:
        return MILLIVOLTS, _MILLIVOLTS_PER_UNIT[key]
    if key in _NON_VOLTAGE_UNITS:
        return unit.strip(), 1.0
    return UNCALIBRATED, 1.0
