"""Saved proofs, under `mcopt verify` and under the script in the docs; and their LaTeX."""

import json
import re
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import mcopt
from mcopt.cli import main
from mcopt.proofs.rational import document, values
from mcopt.proofs.rational.program import Flaw
from mcopt.theory import prove
from tests.theory import lattice

PAGE = Path(__file__).parents[2] / "docs" / "proofs.md"
(SCRIPT,) = re.findall(r"^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE)
COMPILED = compile(SCRIPT, "check.py", "exec")


def proof_of(seed):
    try:
        return prove(lattice.problem_of(lattice.draw(seed)))
    except ValueError as error:
        return error.proof


@pytest.fixture
def file(tmp_path):
    prove(mcopt.multiclass_svm([[1], [0], [0], [70]], [0, 1, 2, 0], C=0.1)).save(
        tmp_path / "p.json"
    )
    return tmp_path / "p.json"


@pytest.fixture
def script(monkeypatch):
    def accepts(path):
        monkeypatch.setattr(sys, "argv", ["check.py", str(path)])
        monkeypatch.setattr(sys, "set_int_max_str_digits", lambda _: None)
        try:
            exec(COMPILED, {})
        except (AssertionError, ZeroDivisionError):
            return False
        return True

    return accepts


def test_the_script_needs_only_python(file):
    command = [sys.executable, "-I", "-S", "-c", SCRIPT, file]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert printed == f"the optimum is {json.loads(file.read_text())['value']}\n"


def test_the_checker_needs_only_python():
    code = "import sys, mcopt.proofs.rational.document; exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def numbers(value):
    """Every list and place in it that holds a fraction."""
    for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(entry, dict | list) and key != "classes":
            yield from numbers(entry)
        elif isinstance(entry, str) and re.fullmatch(r"[-\d/]+", entry):
            yield value, key


def test_both_checkers_agree_on_true_and_altered_proofs(tmp_path, script):
    path, rng, refused = tmp_path / "p.json", np.random.default_rng(0), 0
    for seed in range(60):
        proof_of(seed).save(path)
        saved = json.loads(path.read_text())
        document.check(saved)
        assert script(path)
        del saved["sha256"]
        places = list(numbers(saved))
        holder, key = places[rng.integers(len(places))]
        holder[key] = str(Fraction(holder[key]) + Fraction(1, 10**20))
        path.write_text(json.dumps(saved))
        if script(path):  # such as a row that is far from its margin
            document.check(saved)
        else:
            refused += 1
            with pytest.raises(Flaw):
                document.check(saved)
    assert refused > 30


def test_every_changed_digit_is_caught(file):
    text = file.read_text()
    for digit in re.finditer(r"(?<!\d)\d", text):
        changed = f"{text[: digit.start()]}{int(digit[0]) % 9 + 1}{text[digit.end() :]}"
        with pytest.raises((Flaw, ValueError)):
            document.check(json.loads(changed))


def test_the_command_passes_fails_and_explains(file, capsys):
    saved = json.loads(file.read_text())
    (false := file.with_name("false")).write_text(json.dumps(saved | {"value": "1/7"}), "utf-16")
    assert main(["verify", str(file)]) == 0
    assert f"the optimum is {saved['value']}" in capsys.readouterr().out
    assert main(["verify", str(file), str(false), "--json"]) == 1
    good, bad = json.loads(capsys.readouterr().out)
    assert (good["passed"], good["value"], bad["passed"]) == (True, saved["value"], False)
    assert "not the stated value" in bad["finding"]
    for more in ("myths", "--list", "--seed=1", "missing.json"):
        assert main(["verify", str(file), more]) == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mcopt proof", "table", "not a proof"),
        ('"version": 1', '"version": 2', "version"),
        ('"70"', '"7e999999999"', "X must hold fractions"),
        ('"70"', "70.0", "X must hold fractions"),
        ('"70"', '"70/0"', "X must hold fractions"),
        (', ["70"]', "", "y has a list of 4 where it must have 3"),
        ('"C": "', '"C": "-', "must be positive"),
        ('"cost"', '"kernel": "rbf", "cost"', "no others"),
        ("[0, 1, 2, 0]", "[0, 1, 2, -1]", "y must be one of"),
        ("}\n", "", "cannot read"),
    ],
)
def test_a_file_that_is_no_proof_exits_2(file, capsys, old, new, message):
    file.write_text(file.read_text().replace(old, new))
    assert main(["verify", str(file)]) == 2
    assert message in capsys.readouterr().err


def test_a_soft_problem_has_no_conflict(tmp_path):
    with pytest.raises(mcopt.NotSeparableError) as caught:
        prove(mcopt.binary_svm([[1], [1]], [0, 1], np.inf))
    caught.value.proof.save(path := tmp_path / "p.json")
    with pytest.raises(Flaw, match="on no constraint"):
        document.check(json.loads(path.read_text().replace('"C": null', '"C": "1"')))


def test_fractions_may_be_longer_than_python_prints():
    long = Fraction(-(7**9000), 3**10000)
    assert values.fractions(values.written(long), "value") == long


def test_latex_has_the_data_the_solution_and_both_objectives():
    problem = mcopt.multiclass_svm([[1.5], [0], [0]], ["a_1", "b%", "c"], 0.1, intercept="none")
    text = prove(problem).to_latex()
    for part in (
        r"0 & \frac{3}{2} & 0 & \cdot & \frac{1}{20} & \frac{1}{20}",
        r"\frac{3}{20} \\[2pt] -\frac{3}{40} \\[2pt] -\frac{3}{40}",
        r"P &= \frac{27}{1600} + \frac{213}{800} = \frac{453}{1600}",
        r"D &= \frac{3}{10} - \frac{27}{1600} = \frac{453}{1600}",
        r"0 is a\_1, 1 is b\%",
    ):
        assert part in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_within_the_page(tmp_path):
    body = "".join(proof_of(seed).to_latex() for seed in range(25))
    page = (
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "a.tex").write_text(page)
    command = ["pdflatex", "-interaction=nonstopmode", "a.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log
