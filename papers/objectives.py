"""The gallery's objectives. Each takes `X, y` and gives the options of a `mcopt.Problem`.

Labels are 0 to K - 1. `plain` states the same options in cvxpy alone, to check them against.
"""

import cvxpy as cp
import numpy as np


def own(scores, onehot):
    """The score of each row's label."""
    return cp.sum(cp.multiply(scores, onehot), axis=1)


def hinge(scores, onehot):
    """Crammer and Singer's loss, which is also the default of a `Problem`."""
    return cp.max(scores + 1 - onehot, axis=1) - own(scores, onehot)


# Losses


def sparsemax(X, y):
    def loss(scores, onehot):
        t = cp.Variable((len(onehot), 1))  # the threshold of the projection onto the simplex
        excess = cp.sum(cp.square(cp.pos(scores - t)), axis=1)
        return t[:, 0] + excess / 2 + 0.5 - own(scores, onehot)

    return {"loss": loss}


def smooth_top_k(X, y, k=2, gamma=0.5):
    def loss(scores, onehot):  # the Moreau envelope of the top-k hinge
        z = cp.Variable(onehot.shape)
        short = 1 - onehot + scores - own(scores, onehot)[:, None]
        distance = cp.sum(cp.square(short - z), axis=1) / (2 * gamma)
        return cp.sum_largest(cp.pos(z), k, axis=1) / k + distance

    return {"loss": loss}


def adversarial(X, y):
    def loss(scores, onehot):  # the value of a game under the 0/1 loss, for a mixed guess q
        q = cp.Variable(onehot.shape)
        value = cp.max(scores + 1 - q, axis=1) - own(scores, onehot)
        return value, [q >= 0, cp.sum(q, axis=1) == 1]

    return {"loss": loss}


def ldam(X, y):
    margins = np.bincount(y) ** -0.25  # a rarer class asks for more
    return {
        "loss": "logistic",
        "cost": (margins / margins.max())[:, None] * (1 - np.eye(len(margins))),
    }


def simplex_coding(X, y):
    K = y.max() + 1
    codes = np.linalg.svd(np.eye(K) - 1 / K)[0][:, :-1] * np.sqrt(K / (K - 1))

    def loss(scores, onehot):
        return cp.sum(cp.multiply(1 - onehot, cp.pos(1 / (K - 1) + scores @ codes.T)), axis=1)

    return {"loss": loss, "outputs": K - 1}


def reject_option(X, y, price=0.3):
    def loss(scores, onehot):  # the last score accepts a row if it is positive
        classes, accept = scores[:, :-1], scores[:, -1]
        others = cp.reshape(classes[onehot == 0], (len(onehot), -1), "C")
        wrong = 1 + (accept + cp.max(others, axis=1) - own(classes, onehot)) / 2
        return cp.maximum(wrong, price * (1 - accept / (1 - 2 * price)), 0)

    return {"loss": loss, "outputs": y.max() + 2}


def robust(X, y, noise=0.01):
    def loss(scores, onehot, *, coef):  # each feature may be off by `noise`
        apart = cp.vstack([cp.norm1(coef - coef[k][None], axis=1) for k in range(onehot.shape[1])])
        return cp.max(scores + 1 - onehot + noise * onehot @ apart, axis=1) - own(scores, onehot)

    return {"loss": loss}


# Constraints


def non_negative(X, y):
    return {"constraints": lambda W, b: [W >= 0]}


def monotone(X, y):
    return {"constraints": lambda W, b: [cp.diff(W, axis=1) >= 0]}


def fair(X, y, bound=0.01):
    group = X[:, 0] > np.median(X[:, 0])  # it stands in for a protected attribute
    covariance = (group - group.mean()) @ X / len(y)
    return {"constraints": lambda W, b: [cp.abs(W @ covariance) <= bound]}


def neyman_pearson(X, y, level=0.1):
    def constraints(W, b):  # the hinge bounds the error on class 0
        onehot = np.eye(y.max() + 1)[y[y == 0]]
        return [cp.mean(hinge(X[y == 0] @ W.T + b[None], onehot)) <= level]

    return {"constraints": constraints, "sample_weight": np.where(y == 0, 0.01, 1.0)}


# Penalties


def graph(X, y):
    edges = np.diff(np.eye(y.max() + 1), axis=0)  # the classes lie on a path
    return {"penalty": lambda W: cp.sum_squares(W) / 2 + cp.sum_squares(edges @ W)}


def hierarchy(X, y):
    def penalty(W):  # each class is near its parent, and the parents are near zero
        parents = cp.Variable((2, W.shape[1]))
        family = np.eye(2)[np.arange(W.shape[0]) % 2]
        return (cp.sum_squares(W - family @ parents) + cp.sum_squares(parents)) / 2

    return {"penalty": penalty}


def linf_l1(X, y):
    return {"penalty": lambda W: cp.sum(cp.max(cp.abs(W), axis=0))}


def latent_groups(X, y):
    def penalty(W):  # W is a sum of a few features' columns and a few classes' rows
        part = cp.Variable(W.shape)
        return cp.sum(cp.norm(part, 2, axis=0)) + cp.sum(cp.norm(W - part, 2, axis=1))

    return {"penalty": penalty}


def ramp_step(X, y, scores=None):
    """The ramp is the hinge less a later hinge. This replaces that by its tangent at `scores`."""
    onehot = np.eye(y.max() + 1)[y]
    scores = X @ np.linalg.lstsq(X, 4 * onehot)[0] if scores is None else scores
    slopes = np.eye(y.max() + 1)[(scores - (1 - onehot)).argmax(axis=1)] - onehot
    return {"loss": lambda s, hot, slopes: hinge(s, hot) - own(s, slopes), "row_data": slopes}


# The first kind is a named loss with linear constraints or a quadratic penalty.
NAMED = ldam, non_negative, monotone, fair, graph, hierarchy
GENERAL = (
    *(sparsemax, smooth_top_k, adversarial, simplex_coding, reject_option, robust),
    *(neyman_pearson, linf_l1, latent_groups, ramp_step),
)


def plain(X, y, options):
    """The objective as a `cvxpy.Problem`, made without mcopt."""
    onehot, loss = np.eye(y.max() + 1)[y], options.get("loss", hinge)
    K = options.get("outputs", onehot.shape[1])
    W, b = cp.Variable((K, X.shape[1]), name="W"), cp.Variable(K, name="b")
    scores, rules = X @ W.T + np.ones((len(y), 1)) @ b[None], []
    if loss == "logistic":
        losses = cp.log_sum_exp(scores + options["cost"][y], axis=1) - own(scores, onehot)
    else:
        data = [options["row_data"]] if "row_data" in options else []
        losses = loss(scores, onehot, *data, **({"coef": W} if _sees_weights(loss) else {}))
    if isinstance(losses, tuple):
        losses, rules = losses
    penalty = options["penalty"](W) if "penalty" in options else cp.sum_squares(W) / 2
    side = options["constraints"](W, b) if "constraints" in options else []
    weights = options.get("sample_weight", np.ones(len(y)))
    return cp.Problem(cp.Minimize(penalty + weights @ losses), side + rules)


def _sees_weights(loss):
    return loss.__code__.co_kwonlyargcount > 0
