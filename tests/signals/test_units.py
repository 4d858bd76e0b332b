import pytest

from medts.signals.units import standardise_unit


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["uV", "uv", "UV", "µV", "μV", " µv ", "ÂµV", "\x83\xcaV", "\xe6V", "microvolts"], ("mV", 1e-3)),
        (["mV", "mv", "MV", "Millivolt"], ("mV", 1.0)),
        (["V", "v", "Volts"], ("mV", 1e3)),
        (["nV"], ("mV", 1e-6)),
        (["", " ", "?", "n/a", "adu", "a.u.", "furlongs"], ("", 1.0)),
    ],
)
def test_standardise_unit_maps_aliases_to_one_unit(spellings, expected):
    assert {standardise_unit(unit) for unit in spellings} == {expected}


@pytest.mark.parametrize("unit", ["mmHg", "%", "NU", "bpm", "°C", "µS"])
def test_standardise_unit_preserves_non_voltage_unit(unit):
    assert standardise_unit(unit) == (unit, 1.0)
