"""The learners of a comparison, each with the settings to choose among."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from ..learners import LEARNERS, learner_options, make_learner
from ..learners.binary import seeded
from ..problems import losses, validation
from ..problems.kernels.reading import read_kernel
from .names import name_of

LECTURE = (
    "multiclass_svm",
    "constraint_classification",
    "one_vs_all",
    "all_vs_all",
    "output_codes",
    "perceptron",
)
DEFAULT_CS = (0.01, 0.1, 1.0, 10.0, 100.0)
DEFAULT_GAMMAS = ("0.0625*scale", "0.25*scale", "scale", "4*scale", "16*scale")

Params = dict[str, Any]


@dataclass(frozen=True)
class Entrant:
    """An unfitted estimator and its candidate settings. The first of equal scores wins."""

    estimator: Any
    candidates: list[Params]

    def batches(self) -> list[list[int]]:
        """The candidates' places, grouped so that those of one path of C are together."""
        batches: dict[Any, list[int]] = {}
        for place, params in enumerate(self.candidates):
            # The candidates of a grid share its very values, which need not be hashable.
            others = tuple((name, id(value)) for name, value in params.items() if name != "C")
            on_path = "C" in params and hasattr(configured(self.estimator, params), "fit_path")
            batches.setdefault(others if on_path else place, []).append(place)
        return list(batches.values())


def configured(estimator: Any, params: Params) -> Any:
    """An unfitted copy of the estimator with these settings."""
    return clone(estimator).set_params(**clone(params, safe=False))


def fit_batch(estimator: Any, batch: Sequence[Params], X: Any, y: Any) -> list[Any]:
    """A fitted model for each candidate of a batch."""
    first = configured(estimator, batch[0])
    if len(batch) == 1:
        return [first.fit(X, y)]
    return list(first.fit_path(X, y, [params["C"] for params in batch]))


def lecture(kernel: Any = None) -> tuple[str, ...]:
    """The lecture's learners or, with a kernel, those of them that take one."""
    return tuple(name for name in LECTURE if kernel is None or "kernel" in learner_options(name))


def checked_gammas(gammas: Iterable[float | str], kernel: Any) -> list[float | str]:
    """The values of gamma, with numbers in rising order so that a tie goes to the smoothest."""
    if kernel not in ("rbf", "poly"):
        raise ValueError("gammas would be ignored without the rbf or the poly kernel")
    if isinstance(gammas, str) or not (values := list(dict.fromkeys(gammas))):
        raise ValueError(f"gammas must list at least one value, not {gammas!r}")
    for gamma in values:
        read_kernel(np.ones((1, 1)), np.ones(1), kernel, gamma, 1, 0.0)
    return values if any(isinstance(gamma, str) for gamma in values) else sorted(values)


def gamma_grid(kernel: Any, gammas: Iterable[float | str] | None) -> dict[str, list[float | str]]:
    """The grid over gamma, if there is one. A polynomial's gamma mostly does C's job."""
    if gammas is None:
        return {"gamma": list(DEFAULT_GAMMAS)} if kernel == "rbf" else {}
    return {"gamma": checked_gammas(gammas, kernel)}


def enter(
    learners: Any, Cs: Iterable[float] | None, seed: int, kernel: Any = None, gammas: Any = None
) -> dict[str, Entrant]:
    """Read `compare`'s learners."""
    learners = lecture(kernel) if learners is None else learners
    if not isinstance(learners, Mapping):
        is_list = isinstance(learners, list | tuple) and not _has_grid(learners)
        listed = learners if is_list else [learners]
        learners = {_name(learner): learner for learner in listed}
        if len(learners) < len(listed):
            raise ValueError("two learners have the same name; give a dict that names each")
    if not learners:
        raise ValueError("learners is empty")
    costs = None if Cs is None else checked_costs(Cs)
    gammas = gammas if gammas is None or isinstance(gammas, str) else list(gammas)
    entrants = {
        str(name): _entrant(one, costs, seed, kernel, gammas) for name, one in learners.items()
    }
    if gammas is not None and not any("gamma" in one.candidates[0] for one in entrants.values()):
        raise ValueError("gammas would be ignored: no learner has the rbf or the poly kernel")
    if costs and not any("C" in one.candidates[0] for one in entrants.values()):
        raise ValueError("Cs would be ignored: none of the learners has a C to choose")
    return entrants


def checked_costs(Cs: Iterable[float]) -> list[float]:
    """The values of C in rising order, so that a tie goes to the strongest penalty."""
    if not (costs := sorted({validation.positive(C, "C") for C in Cs})):
        raise ValueError("Cs is empty")
    return costs


def describe(learner: Any) -> tuple[str, Params]:
    """The catalogue's name for a learner given by name or by loss, and its options."""
    if isinstance(learner, str):
        if learner in LEARNERS:
            return learner, {}
        validation.one_of(learner, "learner", list(dict.fromkeys([*LEARNERS, *losses.NAMED])))
    elif isinstance(learner, type) or not (
        callable(learner) or isinstance(learner, losses.Hinge | losses.Logistic)
    ):
        raise ValueError(f"a learner must be a name, a loss or an estimator, not {learner!r}")
    return "linear", {"loss": learner}


def is_estimator(learner: Any) -> bool:
    """Whether it is an instance that follows scikit-learn's conventions."""
    return hasattr(learner, "get_params") and not isinstance(learner, type)


def _entrant(learner: Any, Cs: list[float] | None, seed: int, kernel: Any, gammas: Any) -> Entrant:
    learner, grid = learner if _has_grid(learner) else (learner, {})
    if is_estimator(learner):
        own = learner.get_params()
        if kernel is not None and own.get("kernel", "") is None:
            learner = clone(learner).set_params(kernel=kernel)
        takes_C, kernel = "C" in own, learner.get_params().get("kernel")
        tuned = gamma_grid(kernel, gammas) if gammas and kernel in ("rbf", "poly") else {}
    else:
        name, options = describe(learner)
        options |= {} if kernel is None else {"kernel": kernel}
        learner, tuned = (
            make_learner(name, **options, random_state=seed),
            gamma_grid(kernel, gammas),
        )
        takes_C, Cs = "C" in learner_options(name), Cs or list(DEFAULT_CS)
    # A list, because an array would make a new object of a value each time that it is read.
    try:
        grids = [
            {name: list(values) for name, values in one.items()}
            for one in ParameterGrid(grid or {}).param_grid
        ]
    except TypeError as error:
        raise ValueError(str(error)) from None
    if takes_C and Cs:
        grids = [one if one.keys() & {"C", "lam"} else {**one, "C": Cs} for one in grids]
    grids = [tuned | one for one in grids]
    entrant = Entrant(seeded(learner, seed), list(ParameterGrid(grids)))
    for params in entrant.candidates:
        configured(learner, params)  # refuses an unknown parameter before any work is done
    return entrant


def _has_grid(learner: Any) -> bool:
    if not isinstance(learner, tuple) or len(learner) != 2:
        return False
    return isinstance(learner[1], Mapping | list)


def _name(learner: Any) -> str:
    if _has_grid(learner):
        return _name(learner[0])
    if isinstance(learner, str):
        return learner
    return name_of(learner)
