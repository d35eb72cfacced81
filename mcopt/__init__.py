"""Multiclass classification as convex optimisation, with a proof of accuracy for every answer.

The public names are listed in `__init__.pyi`. Each is imported on first use, because numba,
cvxpy and scikit-learn take seconds to load.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
