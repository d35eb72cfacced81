"""`--kernel` and the options that go with it, for every command that trains."""

import argparse
from typing import Any

from ..models.kernel import KERNELS
from . import options

_TAKEN_BY = {
    "gamma": ("rbf", "poly"),
    "degree": ("poly",),
    "coef0": ("poly",),
    "cache_size": KERNELS,
}


def gamma(text: str) -> float | str:
    """A number, or else a rule that the library reads."""
    try:
        return float(text)
    except ValueError:
        return text


def add(parser: argparse.ArgumentParser) -> Any:
    """Add the options, and return their group."""
    group = parser.add_argument_group("kernel")
    add = group.add_argument
    add("--kernel", choices=KERNELS, help="with precomputed, DATA holds the Gram matrix")
    add(
        "--gamma",
        type=gamma,
        help="a number, auto, scale (the default: 1 / (features * variance)), or such as 4*scale",
    )
    add("--degree", type=int, help="of the poly kernel (default: 3)")
    add("--coef0", type=float, help="the poly kernel's constant term (default: 0)")
    add("--cache-size", type=float, metavar="MB", help="for kernel values (default: 500)")
    return group


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The kernel and its options, refusing any that it would ignore."""
    for option, kernels in _TAKEN_BY.items():
        if args.kernel not in kernels:
            options.refuse(args, [option], f"without --kernel {' or '.join(kernels)}")
    if args.kernel == "precomputed":
        options.refuse(args, ["scale"], "to a precomputed kernel")
    return options.given(args, "kernel", *_TAKEN_BY)
