"""A primal-dual interior-point method for the cone programmes of `proofs.cones`.

Problem. `minimise v' P v / 2 + c . v` subject to `A v + s = h` with s in K. Its multipliers y lie
in the dual cone, and satisfy `P v + c + A' y = 0` and `s . y = 0`.

Iteration. Newton's method on those equations, with the last relaxed to a point on the central path
whose `s . y` is a share of the present one. Each cone has a scaling H, with `H y = s`:

    [ P   A' ] [ dv ]     [ -(P v + c + A' y) ]
    [ A  -H  ] [ dy ]  =  [ -(A v + s - h) + e ],        ds = -e - H dy

A predictor with e = s chooses the share, and a corrector with the same matrix takes the step.

Sources. This is Mehrotra's predictor-corrector method with Nesterov and Todd's scaling, as in
CVXOPT's `coneqp` and in Clarabel, whose sparse form of a second-order cone's scaling it also uses.
A short step gets one of Gondzio's centrality correctors.

Ours. The step that `settles` an iterate: with e = 0 it meets both linear equations to rounding, so
that the checker can take it long before the method has converged.

`method` has the loop, `scalings` each cone's H and e, `system` the factorisation, and `programs`
the ways to build one programme from others. It is here, below the problems, because a part with
variables of its own needs a solve just to be evaluated.
"""
