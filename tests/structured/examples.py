"""Small structured problems, and their objectives by enumeration in 60 digits."""

import itertools
from decimal import Decimal, localcontext

import numpy as np
from scipy import sparse

import mcopt


def chains(seed=0, n=8, K=3, d=2, noise=1.0, longest=4):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(K, d))
    y = [(np.arange(rng.integers(1, longest + 1)) + i) // 2 % K for i in range(n)]
    return [centres[z] + noise * rng.normal(size=(len(z), d)) for z in y], y


def lists(seed=0, n=12, D=4, noise=1.0):
    rng = np.random.default_rng(seed)
    X, w = [rng.normal(size=(rng.integers(1, 7), D)) for _ in range(n)], rng.normal(size=D)
    return X, [int(np.argmax(x @ w + noise * rng.normal(size=len(x)))) for x in X]


def costs(X, y, seed=0, least=-0.5):
    rng = np.random.default_rng(seed)
    return [
        rng.uniform(least, 2, len(x)) * (np.arange(len(x)) != z) for x, z in zip(X, y, strict=True)
    ]


def as_sparse(X):
    return [sparse.csr_array(x) for x in X]


class Unlisted(mcopt.Structure):
    """A chain, by brute force. Its outputs are lists, which have no hash."""

    def __init__(self, K=3):
        self.K = K

    def every(self, x):
        return [list(z) for z in itertools.product(range(self.K), repeat=len(x))]

    def features(self, x, y):
        W, A = np.zeros((self.K, x.shape[1])), np.zeros((self.K, self.K))
        for t, k in enumerate(y):
            W[k] += x[t]
            A[y[t - 1], k] += t > 0
        return np.r_[W.ravel(), A.ravel()]

    def cost(self, y, other):
        return sum(a != b for a, b in zip(y, other, strict=True))

    def argmax(self, x, w, y=None):
        Z, K = np.array(self.every(x)), self.K
        scores = (x @ w[: -K * K].reshape(K, -1).T)[np.arange(len(x)), Z].sum(axis=1)
        scores += w[-K * K :].reshape(K, K)[Z[:, :-1], Z[:, 1:]].sum(axis=1)
        return Z[np.argmax(scores + (0 if y is None else (y != Z).sum(axis=1)))].tolist()


class Listing(Unlisted):
    outputs = Unlisted.every


def exact(values):
    return np.vectorize(Decimal, [object])(np.asarray(values, float))


def tables(X, y, K=None, cost=None):
    """For each example, every output's features less the right one's, and its cost: exactly."""
    for i, (x, right) in enumerate(zip(map(exact, X), y, strict=True)):
        if K is None:
            yield x - x[right], exact(cost[i])
            continue
        outputs, rows = Unlisted(K).every(x), []
        for z in outputs:
            W, A = exact(np.zeros((K, x.shape[1]))), exact(np.zeros((K, K)))
            np.add.at(W, z, x)
            np.add.at(A, (z[:-1], z[1:]), 1)
            rows.append(np.r_[W.ravel(), A.ravel()])
        rows = np.array(rows)
        yield rows - rows[outputs.index(list(right))], exact(cost)[right, outputs].sum(axis=1)


def bounds(problem, X, y, solution, cost):
    """The objective at a solution's weights, and the dual objective at its multipliers."""
    K, logistic = len(problem.classes) or None, problem.logistic
    with localcontext(prec=60):
        w, caps = exact(solution.coef), exact(problem.weights) * Decimal(problem.C)
        primal, gain, pull = w @ w / 2, 0, 0 * w
        every = zip(tables(X, y, K, cost), caps, solution.multipliers, X, strict=True)
        for (rows, own), cap, entry, x in every:
            v = own + rows @ w
            loss = max(v) + (sum((one - max(v)).exp() for one in v).ln() if logistic else 0)
            primal += cap * loss if loss else 0
            if logistic:  # any distribution gives a bound, and the solver's is that at w
                alpha = np.array([cap * (one - loss).exp() for one in v])
                gain -= alpha @ (v - loss)
            elif K:
                alpha = 0 * own
                for output, weight in entry:
                    alpha[Unlisted(K).every(x).index(list(output))] += Decimal(weight)
            else:
                alpha = exact(entry)
            assert min(alpha) >= 0
            assert logistic or sum(alpha) <= cap * Decimal(1 + 1e-15)
            gain, pull = gain + alpha @ own, pull + alpha @ rows
        return primal, gain - pull @ pull / 2
