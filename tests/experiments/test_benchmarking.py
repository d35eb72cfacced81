import ctypes
import itertools
import json
import math
import multiprocessing
import os
import time

import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import mcopt
from mcopt.compiled.threads import available
from mcopt.experiments import Benchmark
from mcopt.experiments.measuring import Sampled
from mcopt.experiments.watchdog import CallError, Watchdog, heartbeat
from mcopt.solvers.certifying.certificate import Certificate
from mcopt.solvers.generator import UserSolver


@pytest.fixture(scope="module")
def problem():
    X, y = mcopt.load_data("iris", scale="minmax")
    return mcopt.multiclass_svm(X, y, C=0.1, intercept="penalized")


def descent(problem, rng):
    coef, intercept = rng.normal(size=problem.shape), np.zeros(problem.shape[0])
    for t in itertools.count(1):
        print("what a solver prints is no answer") if t == 1 else None
        g_coef, g_intercept = problem.subgradient(coef, intercept)
        coef, intercept = coef - g_coef / t, intercept - g_intercept / t
        yield coef, intercept


def watch(coef, intercept, problem):
    return {"value": problem.objective(coef, intercept)}


def raises(problem, rng):
    yield 1 / 0


def crashes(problem, rng):
    yield os._exit(7)


def hangs(problem, rng):
    yield time.sleep(1000)


@pytest.fixture(scope="module")
def table(problem):
    solvers = {"ours": "newton", "<mine> & $co": descent, "peer": "sklearn", "other": "rehline"}
    return mcopt.bench(problem, solvers, seeds=[3, 4], max_iter=200, callback=watch)


def test_gaps_are_measured_from_the_optimum(problem, table):
    optimum = mcopt.solve(problem, tol=1e-10).primal
    runs = table.frame.set_index(["solver", "seed"])
    assert len(runs) == 8
    assert set(runs.learner) == {"multiclass_svm"}
    for name in ("ours", "peer"):
        run = runs.loc[name, 3]
        assert run.status == "optimal"
        assert run.primal == pytest.approx(optimum, rel=1e-6)
        assert run.dual == pytest.approx(optimum, rel=1e-8)
        assert run.warm_up > 0
    assert runs.loc["ours", 3]["seconds_to_1e-2"] <= runs.loc["ours", 3]["seconds_to_1e-6"]
    assert runs.loc["other", 3].status == "refused"


def test_a_run_is_the_solve_with_that_seed(problem, table):
    run = table.frame.set_index(["solver", "seed"]).loc["<mine> & $co", 4]
    direct = mcopt.solve(problem, descent, seed=4, max_iter=200, tol=0)
    assert run.primal == pytest.approx(direct.primal, rel=1e-12)
    assert run.gap == pytest.approx(direct.gap, rel=1e-3)
    assert (run.status, run.note) == ("limit", "hit max_iter")
    assert math.isnan(run["seconds_to_1e-6"])
    assert run["seconds_to_1e-2"] > 0


def test_output_keeps_names_as_text_and_records_the_environment(table):
    assert r"\textless{}mine\textgreater{} \& \$co" in table.to_latex()
    assert "&lt;mine&gt; &amp;" in table._repr_html_()
    assert "<mine> & $co: hit max_iter" in str(table)
    record = json.loads(table.to_json())[0]
    assert f"numpy {np.__version__}" in record["versions"]
    assert record["machine"]
    assert record["seed"] == 3


def test_plots(table, ax):
    names = [text.get_text() for text in table.plot("passes", ax=ax).get_legend().get_texts()]
    assert names == [
        "ours (without its linear solves)",
        r"<mine> & \$co",
        "peer (its own iterations)",
    ]
    ax.clear()
    assert [line.get_ydata()[-1] for line in table.profile(1e-2, ax=ax).lines] == [1, 1, 1, 0]


def test_a_callback_sees_every_entrant(table, ax):
    for history in table.histories:
        for point in history:
            assert point["value"] == pytest.approx(point.get("last_primal", point["primal"]))
    assert len(table.plot("iterations", y="value", ax=ax).lines) == 3
    assert "crammer_singer" in ax.get_title()


def test_the_curve_passes_each_gap_at_the_tables_time(table, ax):
    times = table.frame.groupby("solver", sort=False)["seconds_to_1e-2"].min().dropna()
    for line, seconds in zip(table.plot(ax=ax).lines, times, strict=True):
        assert line.get_xdata()[line.get_ydata() <= 1e-2][0] == seconds


def test_entrants_get_the_same_threads_and_minibatches_count_by_their_rows(problem, table):
    def minibatches(problem, rng):
        assert {library["num_threads"] for library in threadpool_info()} == {1}
        while True:
            yield problem.subgradient(np.zeros(problem.shape), rows=range(3))

    def look(coef, intercept):
        return {"threads": available()}

    options = {"seeds": 1, "max_iter": 350, "threads": 1, "callback": {"a": look}}
    runs = mcopt.bench({"a": problem}, [minibatches, "auto"], **options)
    assert list(runs.frame.threads) == [1, 1]
    assert {point["threads"] for history in runs.histories for point in history} == {1}
    assert "could use 1 thread." in str(runs)
    assert set(table.frame.threads.dropna()) == {available()}
    mine = runs.histories[0]
    assert (mine[-1]["iterations"], mine[-1]["passes"], runs.records[0]["passes"]) == (350, 7, 7)
    assert len(mine) < 100


def test_a_generator_is_not_charged_for_its_checkpoints(problem, monkeypatch):
    now, offer = [0.0], Certificate.offer_point

    def slow_offer(*arguments):
        now[0] += 1
        offer(*arguments)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Certificate, "offer_point", slow_offer)
    options = {"tol": 0, "max_iter": 77, "callback": lambda *_: None}
    plain = mcopt.solve(problem, descent, **options)
    sampled = mcopt.solve(problem, Sampled(UserSolver(descent)), **options)
    assert plain.history[-1]["seconds"] > 40
    assert (sampled.history[-1]["seconds"], sampled.iterations) == (pytest.approx(0, abs=1e-6), 77)


def test_several_problems_are_rows_and_solvers_columns(table):
    other = table.renamed({"problem 1": "b"})
    both = Benchmark(table.records + other.records, table.histories * 2, table.accuracies)
    lines = both.to_latex(columns=["to 1e-2", "peer", "ours"]).splitlines()
    assert lines[2] == r"problem & peer & ours \\"
    assert all("textbf" in line for line in lines[4:-2])
    assert both.to_latex().count("refused") == 6


def test_each_way_to_fail_is_a_row(problem):
    before = multiprocessing.active_children()
    table = mcopt.bench(problem, [raises, crashes, hangs, "auto"], seeds=2, max_time=0.5)
    rows = {record["solver"]: record for record in table.records}
    assert [row["status"] for row in rows.values()] == ["error", "crashed", "timeout", "optimal"]
    assert "ZeroDivisionError" in rows["raises"]["note"]
    assert "exit code 7" in rows["crashes"]["note"]
    assert set(multiprocessing.active_children()) <= set(before)


def test_an_inseparable_problem_is_a_row():
    problem = mcopt.binary_svm([[0], [1], [2]], [1, 0, 1], C=math.inf)
    runs = mcopt.bench(problem, seeds=1).frame
    assert {"auto", "newton", "clarabel", "osqp", "sklearn"} < set(runs.solver)
    assert (set(runs.learner), set(runs.status)) == ({"hard_binary_svm"}, {"refused"})


def test_a_call_that_holds_the_interpreter_is_stopped_too():
    with Watchdog() as child, pytest.raises(CallError, match="stopped"):
        child.call(lambda: ctypes.PyDLL(None).sleep(1000), limit=0.1)


def test_the_limit_waits_for_heartbeats_and_for_compilation():
    def beating():
        for _ in range(30):
            time.sleep(0.05)
            heartbeat()
        return "done"

    def compiling():
        def slow_to_compile():
            pass

        @numba.extending.overload(slow_to_compile)
        def implementation():
            numba.njit(lambda: 0)()  # the end of an inner compilation must not end the pause
            time.sleep(1.5)
            return lambda: 7

        return numba.njit(lambda: slow_to_compile())()

    with Watchdog() as child:
        child.call(lambda: numba.njit(lambda: 0)())  # numba's own imports
        assert child.call(beating, limit=1) == "done"
        assert child.call(compiling, limit=1) == 7


def test_saved_runs_are_reused_only_for_the_same_problem(problem, tmp_path):
    def run(problem):
        return mcopt.bench(problem, "auto", seeds=1, out=tmp_path).records

    first = run(problem)
    assert run(problem.with_C(problem.C)) == first
    assert run(problem.with_C(1))[0]["primal"] > first[0]["primal"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"solvers": ["auto", "auto"]}, "same name"),
        ({"solvers": []}, "empty"),
        ({"seeds": []}, "empty"),
        ({"tol": 0}, "tol"),
        ({"threads": 0}, "threads"),
        ({"callback": "f"}, "function"),
        ({"callback": {"other": print}}, "no problem has"),
        ({"max_time": math.inf}, "max_time"),
        ({"problems": "iris"}, "Problem"),
    ],
)
def test_bad_input(problem, options, cause):
    with pytest.raises(ValueError, match=cause):
        mcopt.bench(**{"problems": problem, "solvers": "auto", **options})
