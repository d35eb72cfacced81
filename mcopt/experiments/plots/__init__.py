"""Pictures of classifiers and of solvers. They are public as `mcopt.plots`."""
