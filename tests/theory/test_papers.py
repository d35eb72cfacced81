import importlib

import pytest

from papers import report


@pytest.mark.parametrize("name", report.PAPERS)
def test_paper_is_reproduced_without_outside_data(name, tmp_path):
    found = report.Report(offline=True)
    importlib.import_module(f"papers.{name}").reproduce(found)
    assert not found.failed
    assert found.tables or name in ("wang_scott", "kernels", "methods")
    page = (report.HERE / f"{name}.md").read_text("utf-8")
    assert all(f"<!-- {table} -->" in page for table in found.tables)
    assert all(f"(figures/{figure}.png)" in page for figure in found.figures)
    assert all((report.HERE / "figures" / f"{figure}.png").exists() for figure in found.figures)
    found.save(tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == len(found.figures)


def test_a_result_that_differs_exits_1(tmp_path, capsys):
    for name in ("dna", "satimage", "letter"):
        for part in ("train", "test"):
            (tmp_path / f"{name}.{part}.svm").write_text("1 1:1\n2 2:1\n3 3:1\n")
    assert report.main(["wang_scott", "--data-folder", str(tmp_path), "--out", str(tmp_path)]) == 1
    assert "dna is 7.76 points off" in capsys.readouterr().out


def test_a_paper_with_no_data_is_not_called_reproduced(tmp_path, capsys):
    assert report.main(["wang_scott", "--offline", "--out", str(tmp_path)]) == 0
    assert "not run" in capsys.readouterr().out


def test_update_replaces_only_the_table():
    found = report.Report(tables={"t": [{"a": "|W|"}]})
    page = found.filled("intro\n<!-- t -->\n| old |\n| row |\n\nend\n")
    assert page == "intro\n<!-- t -->\n| a |\n| --- |\n| \\|W\\| |\n\nend\n"
