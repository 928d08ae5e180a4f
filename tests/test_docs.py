"""The examples in the README and the docs run, and their install hints work."""

import re
import textwrap
from pathlib import Path

import pytest

from optional import skip_if_missing

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md")))
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, set_threads):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # The padding gives a traceback the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        with skip_if_missing():
            exec(compile(source, page, "exec"), namespace)


def test_nothing_says_to_install_by_name():
    """The name is not ours on any package index, so a hint must give the path."""
    by_name = re.compile(r"""\b(pipx?3? install|uv add)(\s+-\S+)*[\s\\"'`]+fusedloss(?![/\w])""")
    patterns = ("*.md", "docs/**/*.md", "bench/*.md", "csrc/**/*.?pp")
    patterns += tuple(f"{folder}/**/*.py" for folder in ("python", "examples", "bench", "docs"))
    files = [file for pattern in patterns for file in ROOT.glob(pattern)]
    assert ROOT / "README.md" in files
    assert [file for file in files if by_name.search(file.read_text(encoding="utf-8"))] == []
