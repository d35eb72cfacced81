"""The structured solvers' peers: block-coordinate Frank-Wolfe, and CRFsuite."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy import sparse

from mcopt.compiled.compiler import kernel
from mcopt.compiled.rows import row_add, row_dot
from mcopt.compiled.structures import Room, decode, fill_scores

CHECKS = 1.1  # the ratio of the passes at one look at the gap to those at the last


def frank_wolfe(problem, tol, limit):
    """The seconds and passes that it takes to prove `tol`, and its gap. Looks at the gap are free.

    This is the method of Lacoste-Julien, Jaggi, Schmidt and Pletscher, with exact line search, on
    mcopt's own compiled Viterbi. The gap is between the best of the last and the averaged weights,
    and the best dual. An example's share of w is held as a weight for each position and class.
    """
    risk, rng = problem.risk, np.random.default_rng(0)
    joint, examples, n = risk.features, risk.examples, len(risk.caps)
    state, mean, spare = np.zeros((3, problem.shape[1]))
    pulls, moves = np.zeros((len(examples.labels), joint.K)), np.zeros((n, joint.K, joint.K))
    gains, room, outputs = np.zeros(n), Room.of(examples), examples.labels.copy()

    def visit(order):
        weights = *joint.views(state), *joint.views(spare)
        _pass(
            joint.rows.packed,
            examples,
            risk.caps,
            order,
            *weights,
            pulls,
            moves,
            gains,
            room,
            outputs,
        )

    visit(np.arange(0))  # compiles
    seconds, passes, due, primal, gap = 0.0, 0, 1, np.inf, np.inf
    while gap > tol and seconds < limit:
        start, passes = time.perf_counter(), passes + 1
        visit(rng.permutation(n))
        mean += 4 / (passes + 3) * (state - mean)
        seconds += time.perf_counter() - start
        if passes >= due or seconds >= limit:
            primal = min(primal, *(problem.objective(joint.weights(w)) for w in (state, mean)))
            due, gap = passes * CHECKS, 1 - (gains.sum() - state @ state / 2) / primal
    return seconds, passes, gap


@kernel
def _pass(X, examples, caps, order, W, A, dW, dA, pulls, moves, gains, room, z):
    y, K, change = examples.labels, len(A), room.forward
    for i in order:
        first, end = examples.starts[i], examples.starts[i + 1]
        fill_scores(X, examples, i, W, 1.0, room)
        held = 0.0  # the example's share of w, times w
        for t in range(first, end):
            for k in range(K):
                held += pulls[t, k] * room.scores[t - first, k]
        for j in range(K):
            for k in range(K):
                held, dA[j, k] = held + moves[i, j, k] * A[j, k], -moves[i, j, k]
        slope = caps[i] * decode(examples, i, A, room, z)[0] - gains[i] + held
        if slope <= 1e-12 * caps[i]:
            continue
        cost, square = 0.0, 0.0
        for t in range(first, end):
            for k in range(K):
                change[t - first, k] = caps[i] * ((k == y[t]) - (k == z[t])) - pulls[t, k]
                if change[t - first, k]:
                    row_add(X, t, dW, k, change[t - first, k])
            cost += caps[i] * (z[t] != y[t])
            if t > first:
                dA[y[t - 1], y[t]] += caps[i]
                dA[z[t - 1], z[t]] -= caps[i]
        for t in range(first, end):
            for k in range(K):
                if change[t - first, k]:
                    square += change[t - first, k] * row_dot(X, t, dW, k)
        for j in range(K):
            for k in range(K):
                square += dA[j, k] ** 2
        step = slope / max(square, slope)
        gains[i] += step * (cost - gains[i])
        for t in range(first, end):
            for k in range(K):
                if change[t - first, k]:
                    pulls[t, k] += step * change[t - first, k]
                    row_add(X, t, W, k, step * change[t - first, k])
                    row_add(X, t, dW, k, -change[t - first, k])
        for j in range(K):
            for k in range(K):
                moves[i, j, k] += step * dA[j, k]
                A[j, k] += step * dA[j, k]


def crfsuite(problem, goal, limit):
    """The seconds and iterations that CRFsuite takes to an objective of `goal`, or None for those.

    Its own tolerances are off, and its log says when it got there. Loading its data is not timed.
    """
    import pycrfsuite

    class Reached(Exception):
        pass

    class Trainer(pycrfsuite.Trainer):
        def on_iteration(self, log, info):
            self.seconds, self.iterations = time.perf_counter() - start, info["num"]
            self.reached = problem.C * info["loss"] <= goal
            if self.reached or self.seconds > limit:
                raise Reached

        def message(self, message):
            if self.logparser.feed(message) == "iteration":
                self.on_iteration("", self.logparser.last_iteration)

    trainer, X = Trainer("lbfgs"), sparse.csr_array(problem.X)
    rows = [list(map(str, columns)) for columns in np.split(X.indices, X.indptr[1:-1])]  # all 0/1
    for first, end in zip(problem.starts, problem.starts[1:], strict=False):
        trainer.append(rows[first:end], list(map(str, problem.labels[first:end])))
    everything = {"feature.possible_states": True, "feature.possible_transitions": True}
    trainer.set_params({"c1": 0, "c2": 1 / (2 * problem.C), "epsilon": 0, "delta": 0} | everything)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with suppress(Reached):
            trainer.train(str(Path(folder) / "model"))
    return trainer.seconds, trainer.iterations, trainer.reached
