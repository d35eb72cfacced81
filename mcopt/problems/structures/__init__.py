"""Structured outputs: a problem, and a map and a risk for each of the three structures.

`candidates` and `chain` score rows of one stacked matrix, which compiled loops can read. `own` asks
a user's methods.
"""
