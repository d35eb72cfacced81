"""What the benchmark scripts share: timing and tables."""

from mcopt.experiments.measuring import best_time


def timed(function, *arguments, budget=0.5):
    return best_time(lambda: function(*arguments), 20, budget)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))
