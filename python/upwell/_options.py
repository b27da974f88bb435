"""Arguments that many calls share, in the extension's terms."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from upwell._hooks import plain
from upwell.errors import InvalidError, UnsupportedError

T = TypeVar("T")
Names = str | Iterable[str]
StorageOptions = Mapping[str, str | int | bool] | None

DURABILITIES = {None: 0, "async": 1, "os": 2, "sync": 3}
METRICS = {None: 0, "l2": 1, "euclidean": 1, "cosine": 2, "dot": 3, "hamming": 4}
LSM_USES = {None: 0, True: 1, False: 2}
FRESH_TIERS = 3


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


def refuse_repairs(on_bad_vectors: str | None) -> None:
    refuse(on_bad_vectors=on_bad_vectors not in (None, "error"))


def names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def optional_names(given: Names | None) -> tuple[str, ...] | None:
    return None if given is None else names(given)


def storage(given: StorageOptions) -> tuple[tuple[str, str], ...]:
    if not isinstance(given, Mapping | None):
        raise InvalidError("storage_options must be a dict")
    return tuple((key, str(value)) for key, value in (given or {}).items() if value is not None)


def parameters(given: Iterable[Any] | None) -> tuple[Any, ...]:
    if isinstance(given, str | bytes | Mapping):
        raise InvalidError("params must be a list, with a value for each placeholder")
    return () if given is None else tuple(map(plain, given))


def _either(use_lsm: bool | None, use_rte: bool | None) -> bool | None:
    if use_lsm is not None and use_rte is not None:
        raise InvalidError("use_lsm and use_rte are the same option; give one")
    return use_rte if use_lsm is None else use_lsm


def tiers(use_lsm: bool | None, fresh_only: bool, use_rte: bool | None = None) -> int:
    use_lsm = _either(use_lsm, use_rte)
    if fresh_only and use_lsm is False:
        raise InvalidError("fresh_only and use_lsm=False leave nothing to read")
    return FRESH_TIERS if fresh_only else choose("use_lsm", use_lsm, LSM_USES)


def write_options(
    params: Iterable[Any] | None = None,
    *,
    durability: str | None = None,
    use_lsm: bool | None = None,
    use_rte: bool | None = None,
    partial: bool = False,
    wait: bool = True,
    check_only: bool = False,
    assume_pre_sharded: bool = False,
) -> tuple[Any, ...]:
    return (
        choose("durability", durability, DURABILITIES),
        choose("use_lsm", _either(use_lsm, use_rte), LSM_USES),
        partial,
        not wait,
        check_only,
        assume_pre_sharded,
        parameters(params),
    )
