"""Turn plain values, from a config or a model file, into checked calls."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from textdet_torch.errors import TextDetError, require

T = TypeVar("T")

_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}


def call_typed(function: Callable[..., T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Call a function or dataclass, after checking the values against its annotations."""
    hints = get_type_hints(function)
    for key in values:
        require(key in hints, f"{prefix}{key} is not a setting here")
    names = {key: key if key == "vocab" else prefix + key for key in values}
    return function(**{key: _as(hints[key], value, names[key]) for key, value in values.items()})


def _as(hint: Any, value: Any, name: str) -> Any:
    if get_origin(hint) is tuple:
        parts = get_args(hint)
        fits = isinstance(value, list | tuple) and len(value) == len(parts)
        require(fits, f"{name} must be a list of {len(parts)}, not {value}")
        return tuple(_as(part, each, name) for part, each in zip(parts, value, strict=True))
    kinds = get_args(hint) or (hint,)
    if is_dataclass(kinds[0]) and isinstance(value, Mapping):
        return call_typed(kinds[0], value, name + ".")  # type: ignore[arg-type]
    if value is not None and Path in kinds:
        return Path(str(value)).expanduser()
    if type(value) is int and float in kinds:
        return float(value)
    if type(value) not in kinds:
        raise TextDetError(f"{name} must be {_TYPE_NAMES.get(kinds[0], 'a name')}, not {value}")
    return value
