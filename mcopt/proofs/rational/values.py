"""Fractions as text, and the checks on the shape of a saved proof."""

import re
import reprlib
from collections.abc import Collection
from decimal import Decimal
from fractions import Fraction
from typing import Any

_FRACTION = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)(?:/([1-9][0-9]*))?")


def written(value: Fraction | int) -> str:
    """`str(value)`, which Python itself refuses beyond 4,300 digits."""
    below = "" if value.denominator == 1 else f"/{Decimal(value.denominator)}"
    return f"{Decimal(value.numerator)}{below}"


def fractions(value: Any, name: str, *shape: int | None) -> Any:
    """A fraction, or nested lists of them with these lengths. None stands for any length."""
    if shape:
        return [fractions(entry, name, *shape[1:]) for entry in listed(value, name, shape[0])]
    if isinstance(value, Fraction):
        return value
    if type(value) is int:
        return Fraction(value)
    if not isinstance(value, str) or not (match := _FRACTION.fullmatch(value)):
        raise ValueError(f'{name} must hold fractions, such as "-1/3", not {reprlib.repr(value)}')
    return Fraction(Decimal(match[1])) / int(Decimal(match[2] or 1))


def listed(value: Any, name: str, length: int | None = None) -> list[Any]:
    """`value`, if it is a list of this length."""
    if not isinstance(value, list):
        raise ValueError(f"{name} must have a list where it has {reprlib.repr(value)}")
    if length not in (None, len(value)):
        raise ValueError(f"{name} has a list of {len(value)} where it must have {length}")
    return value


def fields(value: Any, name: str, *keys: str) -> list[Any]:
    """The values of a mapping that has these keys. Any other key could change its meaning."""
    if not isinstance(value, dict) or value.keys() != set(keys):
        raise ValueError(f"{name} must have the fields {', '.join(keys)}, and no others")
    return [value[key] for key in keys]


def choice(value: Any, name: str, choices: Collection[Any]) -> Any:
    """`value`, if it is among `choices`."""
    if not any(type(value) is type(one) and value == one for one in choices):
        allowed = reprlib.repr(list(choices))
        raise ValueError(f"{name} must be one of {allowed}, not {reprlib.repr(value)}")
    return value
