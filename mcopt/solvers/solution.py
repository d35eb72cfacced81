"""The one result type."""

import html
import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..problems.description import spread
from ..problems.penalties import NONE
from ..proofs.bounds import relative_gap
from ..proofs.rounding import up
from .certifying.certificate import Certificate

Stop = Literal["tol", "max_iter", "max_time", "finished"]


class Kept(NamedTuple):
    """Values for the rows with positive weight, which in a decomposition are few of the user's.

    Large ones are `Listed`.
    """

    rows: Ints
    n_given: int
    multipliers: Floats | None
    slacks: Floats
    scores: Floats | None = None  # kept where they are dear to make again

    def spread(self, values: Any) -> Any:
        """`values` by the user's own row numbers, with zeros for the other rows."""
        if hasattr(values, "listed"):  # weights on structured outputs
            return values.listed(self.rows, self.n_given)
        return spread(np.asarray(values), self.rows, self.n_given)


@dataclass(frozen=True, eq=False)
class Solution:
    """Weights, with a proof of their accuracy: the optimum lies between `dual` and `primal`.

    coef, intercept: K x d and K (1 x d and 1 for a binary problem), in the user's units.
        A structured problem's `coef` is the vector w.
    primal, dual: both hold in exact arithmetic. `primal` is the objective at `coef`, rounded up.
    gap: `(primal - dual) / |primal|`; 0 if they are within the rounding of the objective at zero.
    radius: `coef` is at most this far from the optimal one (infinite without an L2 penalty).
    status: "optimal" if the gap met `tol`, "limit" if not, "unverified" if no optimum need exist.
    stopped: what ended the run; "finished" means that the solver itself did.
    note: what is known to have kept the gap from `tol`.
    support: the user's numbers of the rows that have a multiplier.
    prices: a multiplier for each side constraint, with cvxpy's shape and sign.
    last: `(coef, intercept)` of the solver's last step, as it gave them.
    history: a dict for each checkpoint, with iterations, seconds, passes, and the best primal,
        dual and gap so far. `last_primal` and `last_dual` are those of that step alone.
    """

    coef: Floats
    intercept: Floats
    primal: float
    dual: float
    gap: float
    radius: float
    status: Literal["optimal", "limit", "unverified"]
    stopped: Stop
    tol: float
    support: Ints
    kept: Kept = field(repr=False)
    solver: str
    iterations: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    note: str = ""
    prices: list[Any] | None = None
    last: tuple[Floats, Floats] | None = None

    @property
    def multipliers(self) -> Any:
        """The multipliers that prove `dual`, by the user's rows. Column k concerns class k.

        A structured problem's are a list, with an entry for each example.
        """
        return None if self.kept.multipliers is None else self.kept.spread(self.kept.multipliers)

    @property
    def slacks(self) -> Floats:
        """The optimal slacks at `coef`, by the user's rows."""
        return np.asarray(self.kept.spread(self.kept.slacks))

    @classmethod
    def of(cls, certificate: Certificate, tol: float, **run: Any) -> "Solution":
        """The solution that a certificate proves."""
        problem, primal, dual = certificate.problem, certificate.primal, certificate.dual
        scores, multipliers = certificate.scores, certificate.multipliers
        if scores is None:
            scores = problem.scores(certificate.coef, certificate.intercept)
        support = problem.rows
        if multipliers is not None:
            support = support[
                multipliers.carried if hasattr(multipliers, "carried") else multipliers.any(axis=1)
            ]
            multipliers = multipliers[:, 0] if problem.binary else multipliers
        if unverified := certificate.gap > tol and bool(
            why := _no_proof(certificate, run["stopped"])
        ):
            run["note"] = why
        slacks = certificate.known.risk.seeing(certificate.coef).slacks(scores)
        return (cls if problem.kernel is None else KernelSolution)(
            coef=problem.shown(np.ascontiguousarray(certificate.coef)),
            intercept=certificate.intercept,
            primal=primal,
            dual=min(dual, primal) if problem.constraints or not problem.certifiable else dual,
            gap=certificate.gap,
            **verdict(primal, dual, certificate.gap, tol, problem.penalty.l2, unverified),
            kept=Kept(
                problem.rows, problem.n_given, multipliers, slacks, problem.kernel and scores
            ),
            support=support,
            prices=certificate.prices,
            **run,
        )

    @classmethod
    def of_column(
        cls,
        point: tuple[Floats, Floats],
        proved: tuple[float, float],
        tol: float,
        kept: Kept,
        effort: tuple[str, int, float, float],
    ) -> "Solution":
        """A binary SVM's, proved once and without the driver.

        `effort` is its solver, iterations, seconds and passes.
        """
        (primal, dual), (solver, iterations, seconds, passes) = proved, effort
        gap = relative_gap(primal, dual)
        bounds: dict[str, Any] = {"primal": primal, "dual": dual, "gap": gap}
        return cls(
            coef=point[0],
            intercept=point[1],
            **bounds | verdict(primal, dual, gap, tol, convexity=1.0),
            stopped="tol" if gap <= tol else "finished",
            support=kept.rows[kept.multipliers != 0],
            kept=kept,
            solver=solver,
            iterations=iterations,
            seconds=seconds,
            history=[checkpoint(iterations, seconds, passes, bounds, proved)],
            prices=[],
            last=point,
        )

    def __repr__(self) -> str:
        return (
            f"Solution({self.status}: primal {self.primal:.10g}, dual {self.dual:.10g}, "
            f"gap {self.gap:.1e}, by {self.solver} in {self.iterations} iterations "
            f"and {self.seconds:.3g} s)"
        )

    def _repr_html_(self) -> str:
        rows = {
            "primal (upper bound)": f"{self.primal:.10g}",
            "dual (lower bound)": f"{self.dual:.10g}",
            "relative gap": f"{self.gap:.1e} (tol {self.tol:g})",
            "distance to the optimal weights": f"at most {self.radius:.1e}"
            if math.isfinite(self.radius)
            else "not bounded",
            "weights": " x ".join(map(str, self.coef.shape)),
            "support vectors": f"{len(self.support):,}",
            "work": f"{self.iterations:,} iterations in {self.seconds:.3g} s",
        }
        title = html.escape(f"Solution by {self.solver}: {self.status}")
        head = f'<tr><th colspan="2">{title}</th></tr>'
        body = "".join(f"<tr><th>{name}</th><td>{text}</td></tr>" for name, text in rows.items())
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"


class KernelSolution(Solution):
    """Its `coef` has a column for each of the user's rows, but only the problem's are held."""

    @property
    def coef(self) -> Floats:
        """K x n, with zeros at the rows that were removed."""
        held = self.held
        return held if held.shape[1] == self.kept.n_given else self.kept.spread(held.T).T

    @coef.setter
    def coef(self, values: Floats) -> None:
        vars(self)["held"] = values

    held: Floats


def verdict(
    primal: float, dual: float, gap: float, tol: float, convexity: float, unverified: bool = False
) -> dict[str, Any]:
    """The fields of a solution that follow from its bounds, given the penalty's convexity."""
    bounded = convexity and math.isfinite(primal) and math.isfinite(dual)
    return {
        "radius": up(math.sqrt(2 * abs(primal - dual) / convexity)) if bounded else math.inf,
        "status": "optimal" if gap <= tol else "unverified" if unverified else "limit",
        "tol": tol,
    }


def checkpoint(
    iterations: int,
    seconds: float,
    passes: float,
    best: dict[str, float],
    last: tuple[float, float],
    assumed: bool = False,
) -> dict[str, Any]:
    """A record of `history`, from the `best` bounds and gap, and the `last` step's own bounds."""
    work = {"iterations": iterations, "seconds": seconds, "passes": passes}
    return work | best | {"last_primal": last[0], "last_dual": last[1], "passes_assumed": assumed}


def _no_proof(certificate: Certificate, stopped: Stop) -> str:
    """Why a gap may be beyond any solver's reach, if so."""
    problem = certificate.problem
    if not math.isfinite(certificate.primal) or problem.certifiable:
        return ""
    if problem.penalty is NONE and (
        stopped == "finished" or certificate.dual <= problem.risk.floor
    ):
        return (
            "with no penalty no multipliers prove the least value: it may be reached only at "
            "infinity, as on separable data, or some columns may be all but dependent; `last` is "
            "the solver's last iterate"
        )
    if stopped == "finished" and not (
        hasattr(problem.penalty, "expression") or hasattr(problem.penalty, "conjugate")
    ):
        return "the penalty has neither a `conjugate` nor an `expression` in cvxpy"
    return ""
