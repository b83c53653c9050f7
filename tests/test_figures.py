"""benchmarks/figures.py, with scripts that stand in for the benchmarks."""

import re

import figures
import pytest

SCRIPTS = {
    "machine.py": "print('A Zen 3.')",
    "echo.py": "import sys; open('calls', 'a').write('.'); print('', *sys.argv[1:], sep='\\n')",
    "broken.py": "raise SystemExit('No.')",
}


def block(command, figure="old"):
    return (
        f"```\npython benchmarks/{command}\n```\n\n<!-- measured -->\n\n{figure}\n\n<!-- end -->\n"
    )


@pytest.fixture
def measure(tmp_path, monkeypatch):
    (scripts := tmp_path / "benchmarks").mkdir()
    for name, source in SCRIPTS.items():
        (scripts / name).write_text(source)
    monkeypatch.setattr(figures, "BENCHMARKS", scripts)
    (tmp_path / "my scenes").mkdir()

    def measured(text):
        (page := tmp_path / "page.md").write_text(text, "utf-8")
        figures.main(tmp_path / "my scenes", tmp_path / "runs", scripts, page)
        return page.read_text("utf-8")

    return measured


def test_only_the_figures_change(measure, tmp_path):
    prose, command = "Before.\n\n```\npython benchmarks/broken.py\n```\n\n", "echo.py $SCENES/a 4×3"
    found = measure(prose + block(command) + "Between.\n" + block("machine.py"))
    echoed = block(command, f"{tmp_path}/my scenes/a\n4×3")
    assert found == prose + echoed + "Between.\n" + block("machine.py", "A Zen 3.")


def test_a_failure_leaves_the_page_and_loses_no_work(measure, tmp_path):
    with pytest.raises(SystemExit, match=r"unchanged(.|\n)*broken"):
        measure(text := block("broken.py") + block("echo.py new"))
    assert (tmp_path / "page.md").read_text("utf-8") == text
    assert measure(block("echo.py new")) == block("echo.py new", "new")
    assert (tmp_path / "calls").read_text() == "."


def test_it_does_not_carry_on_with_another_processor(measure, tmp_path):
    measure(block("echo.py new"))
    (tmp_path / "benchmarks" / "machine.py").write_text("print('A Zen 5.')")
    with pytest.raises(SystemExit, match=r"Zen 3.*Zen 5"):
        measure(block("echo.py new"))


def test_every_figure_on_the_page_is_under_a_command_that_exists():
    commands, text = figures.commands_on(figures.PAGE), figures.PAGE.read_text("utf-8")
    assert len(commands) == text.count("<!-- measured -->") == len(set(commands))
    assert all((figures.BENCHMARKS / command.split()[0]).exists() for command in commands)
    assert not re.search(r"\d (dB|ms|GB|MB)\b", figures.BLOCK.sub("", text))
