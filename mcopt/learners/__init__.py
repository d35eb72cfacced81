"""scikit-learn estimators, thin over problems and solvers, and the table of their names."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
