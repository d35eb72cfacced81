"""Every claim, and the function that runs them."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

from ...problems.validation import count
from . import (
    allwein,
    codes,
    consistency,
    duality,
    kesler,
    myths,
    rates,
    reductions,
    structured,
    svm,
)
from .claim import Claim, Result
from .instances import Instance

CLAIMS: dict[str, Claim] = {
    value.name: value
    for module in (
        svm,
        kesler,
        structured,
        reductions,
        codes,
        duality,
        allwein,
        consistency,
        rates,
        myths,
    )
    for value in vars(module).values()
    if isinstance(value, Claim)
}


def select(names: str | Iterable[str] = ()) -> list[Claim]:
    """The claims with these names or from these sources; all of them if none is given."""
    chosen: dict[str, Claim] = {}
    for name in [names] if isinstance(names, str) else names:
        key = name.lower().replace("_", "-")
        found = {c.name: c for c in CLAIMS.values() if key in (c.name, c.source)}
        if not found:
            close = difflib.get_close_matches(key, CLAIMS)
            hint = f"did you mean {' or '.join(close)}? " if close else ""
            raise ValueError(f"no claim is named {name!r}; {hint}`mcopt verify --list` names them")
        chosen |= found
    return list((chosen or CLAIMS).values())


def results(
    claims: str | Iterable[str] = (), data: tuple[Any, Any] | None = None, seed: int = 0, **own: Any
) -> Iterator[Result]:
    """`verify`, one result at a time."""
    chosen, seed = select(claims), count(seed, "seed", 0)
    if data is None:
        for option in own:
            raise ValueError(f"{option} applies only to your own data")
        return (claim.run(seed) for claim in chosen)
    instance = Instance.of(*data, seed=seed, **own)
    fixed = [claim.name for claim in chosen if not claim.takes_data]
    if len(fixed) == len(chosen):
        raise ValueError(f"{', '.join(fixed)} cannot run on your own data")
    return (claim.on(instance) for claim in chosen if claim.takes_data)


def verify(
    claims: str | Iterable[str] = (), data: tuple[Any, Any] | None = None, seed: int = 0, **own: Any
) -> list[Result]:
    """Test claims, named singly or by source, on instances drawn from `seed`.

    With `data=(X, y)`, those about data sets run on it instead, with your `C` and `intercept`.
    """
    return list(results(claims, data, seed, **own))
