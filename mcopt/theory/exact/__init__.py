"""Finding exact proofs. None of this is trusted: `proofs/rational/` checks what it finds.

statement    reads a `Problem`'s `inputs` in fractions, and its side constraints if `linear`
quadratic    lifts the program to a quadratic one, with slacks
guess        solves that in floating point
pivoting     goes from the guess to the exact solution, by `elimination`
intercept    picks one intercept where many are optimal
proving      runs these steps, and returns a `proof`, which `latex` typesets
replay       puts exact answers in place of a function's solves
"""
