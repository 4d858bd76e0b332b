"""The base class of typed options, and error messages that name the key and suggest a correction."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from medts.errors import ConfigError, translate_read_errors


def format_unknown_name(kind: str, actual: object, allowed_names: Iterable[str]) -> str:
    """Return the message that `actual` is not a known `kind`, with the closest of `allowed_names` or all of them."""
    name_by_lower_case = {name.lower(): name for name in allowed_names}
    if matches := get_close_matches(str(actual).lower(), name_by_lower_case, n=1):
        return f"unknown {kind} {actual!r}; did you mean {name_by_lower_case[matches[0]]!r}?"
    return f"unknown {kind} {actual!r}; expected one of: {', '.join(name_by_lower_case.values()) or '(none)'}"


def get_by_name[T](kind: str, name: object, table: Mapping[str, T]) -> T:
    """Return `table[name]`. Raise `ConfigError`, which calls the entry a `kind`, if `name` is not a key."""
    if not isinstance(name, str) or name not in table:
        raise ConfigError(format_unknown_name(kind, name, table))
    return table[name]


class Options(BaseModel):
    """A frozen group of parameters that rejects unknown keys. A field's docstring is its documentation."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_config: Any) -> Any:
        if isinstance(raw_config, Mapping):
            for key in raw_config:
                if key not in cls.model_fields:
                    raise ValueError(format_unknown_name("key", key, cls.model_fields))
        return {} if raw_config is None else raw_config

    @classmethod
    def parse(cls, raw_config: Any, key_path: str) -> Self:
        """Validate the user's `raw_config`. Error messages start with its dotted `key_path`."""
        try:
            return cls.model_validate(raw_config)
        except ValidationError as error:
            raise ConfigError(
                "\n".join(_format_validation_error(details, key_path) for details in error.errors())
            ) from None

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the JSON file at `path`. Raise `DataError` if it is corrupt."""
        with translate_read_errors(path, ValidationError):
            return cls.model_validate_json(path.read_bytes())

    def save(self, path: Path) -> None:
        """Write JSON to `path` atomically, so that a killed stage cannot corrupt a persistent output."""
        path.parent.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_name(f"{path.name}.partial")
        partial_path.write_text(self.model_dump_json(indent=2, serialize_as_any=True) + "\n", encoding="utf-8")
        partial_path.replace(path)


def _format_validation_error(details: Any, key_path: str) -> str:
    """Format the `details` of one Pydantic error for the options under `key_path`."""
    key = ".".join(str(part) for part in (key_path, *details["loc"]) if part != "")
    match details["type"]:
        case "value_error":
            cause = str(details["ctx"]["error"])
        case "literal_error":
            cause = format_unknown_name("value", details["input"], details["ctx"]["expected"].split("'")[1::2])
        case "missing":
            cause = "this key is required"
        case _:
            cause = f"{details['msg']}, found {details['input']!r}"
    return f"{key}: {cause}" if key else cause
