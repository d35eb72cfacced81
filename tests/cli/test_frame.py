import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from mcopt.cli import main

MODEL = Path(__file__).parents[1] / "io" / "version_1.mcopt"


def imported_by(*arguments):
    script = "import sys, mcopt.cli; assert not mcopt.cli.main(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_help_imports_no_numpy():
    assert "numpy" not in imported_by("--help")


def test_predict_imports_no_solver(tmp_path):
    (data := tmp_path / "rows.csv").write_text("size,colour,label\n1,red,NA\n\nNA,blue,007\n")
    assert not {"cvxpy", "numba", "sklearn", "pandas"} & imported_by("predict", MODEL, data)


def test_a_closed_pipe_is_quiet(tmp_path):
    (data := tmp_path / "rows.csv").write_text("size,colour\n1,red\n")
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "mcopt", "predict", MODEL, data]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "invalid choice"),
        (["predict"], "required"),
        (["predict", "no\x1bwhere", "iris"], r"no\x1bwhere: No such file"),
    ],
)
def test_an_error_is_one_line_and_exit_code_2(capsys, arguments, message):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith("mcopt: error: ")
    assert message in err


@pytest.mark.filterwarnings("default")
def test_warnings_and_interrupts_are_one_line_each(capsys, monkeypatch):
    def run(_):
        warnings.warn("two\n  lines", stacklevel=1)
        raise KeyboardInterrupt

    monkeypatch.setattr("mcopt.cli.predict.run", run)
    assert main(["predict", "model", "data"]) == 130
    assert capsys.readouterr().err == "mcopt: warning: two lines\nmcopt: interrupted\n"
