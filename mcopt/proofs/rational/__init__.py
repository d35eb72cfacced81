"""The checker of exact proofs, on Python's own integers and fractions.

`program` has the argument, on one general form. `classification` puts a user's problem in that
form, and `document` is the saved proof. Nothing here knows how a proof was found.
"""
