"""Helpers for arguments. Options go to the library by name, which reads and checks them."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from upwell._hooks import plain
from upwell.errors import InvalidError, UnsupportedError

T = TypeVar("T")
Names = str | Iterable[str]
Options = dict[str, Any]
StorageOptions = Mapping[str, str | int | bool] | None


def choose(what: str, given: Any, choices: Mapping[Any, T]) -> T:
    try:
        return choices[given.lower() if isinstance(given, str) else given]
    except (KeyError, TypeError):
        allowed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise InvalidError(f"{what} must be one of {allowed}, not {given!r}") from None


def refuse(**options: object) -> None:
    """Raises if any of these options, which Upwell cannot honour, is set."""
    for name, value in options.items():
        if value:
            raise UnsupportedError(f"Upwell does not support this use of the option {name}")


def names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def optional_names(given: Names | None) -> tuple[str, ...] | None:
    return None if given is None else names(given)


def in_seconds(options: Mapping[str, Any]) -> Options:
    """The library takes lengths of time in seconds."""
    return {
        name: value.total_seconds() if isinstance(value, timedelta) else value
        for name, value in options.items()
    }


def storage(given: StorageOptions) -> Options:
    if not isinstance(given, Mapping | None):
        raise InvalidError("storage_options must be a dict")
    return {key: str(value) for key, value in (given or {}).items() if value is not None}


def parameters(given: Iterable[Any] | None) -> tuple[Any, ...]:
    if isinstance(given, str | bytes | Mapping):
        raise InvalidError("params must be a list, with a value for each placeholder")
    return () if given is None else tuple(map(plain, given))
