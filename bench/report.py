"""Run benchmarks and write their tables into bench/RESULTS.md. Needs a quiet machine."""

import argparse
import ast
import importlib.metadata
import os
import platform
import re
import shlex
import subprocess
import sys
from pathlib import Path

import fusedloss as fl

BENCH = Path(__file__).resolve().parent
# Each section's command. The script's docstring gives its method, and it prints Markdown.
SECTIONS = {
    "peers": "peers.py --plot docs/peers.png",
    "catalogue": "peers.py --catalogue --sizes 1000 100000 3000000",
    "accuracy": "accuracy.py",
    "calls": "calls.py",
    "busy": "busy.py",
    "inputs": "inputs.py",
    "pipelines": "pipelines.py",
    "tables": "tables.py",
    "metrics": "metrics.py",
    "pytorch": "pytorch.py",
    "likelihoods": "likelihoods.py",
    "ensembles": "ensembles.py",
    "boosting": "boosting.py",
    "boosting-quality": "boosting_quality.py --sample 200 --seed 3",
    "choosing": "choosing.py",
    "linear_fits": "linear_fits.py",
    "composed": "composed.py",
    "linear_objective": "linear_objective.py",
}
LIBRARIES = ("numpy", "torch", "jax", "scikit-learn", "numba", "polars", "pandas", "dask")
LIBRARIES += ("utilsforecast", "properscoring", "scoringrules")
PREFACE = """# Benchmark results

`python bench/report.py` writes this file, and `python bench/report.py SECTION` one section of it.
[Benchmarks](../docs/benchmarks.md) has the summary and the method.
"""


def machine() -> str:
    def first_line_of(*command: str) -> str:
        return subprocess.check_output(command, text=True).splitlines()[0]

    listing = subprocess.check_output(["lscpu"], text=True, env=os.environ | {"LC_ALL": "C"})
    facts = re.findall(r"^ *(Model name|CPU family|L3(?: cache)?): +(.+)", listing, re.MULTILINE)
    hardware = ", ".join(f"{name}: {value}" for name, value in facts)
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in LIBRARIES if name in installed)
    return (
        f"{len(os.sched_getaffinity(0))} cores ({hardware}) with {fl.info()['isa']} under"
        f" {platform.system()}, with {first_line_of('c++', '--version')},"
        f" Python {platform.python_version()}, {versions}"
    )


def run(name: str) -> str:
    """What a section's script prints, which is also shown as it comes."""
    script, *arguments = shlex.split(SECTIONS[name])
    command, lines = [sys.executable, BENCH / script, *arguments], []
    with subprocess.Popen(command, cwd=BENCH.parent, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        raise SystemExit(f"{script} failed, so the section {name} is unchanged")
    return "".join(lines)


def section(name: str, measured_on: str, output: str) -> str:
    script = BENCH / shlex.split(SECTIONS[name])[0]
    method = ast.get_docstring(ast.parse(script.read_text(encoding="utf-8")))
    # Without their padding, the tables change only where a figure does.
    tables = re.sub(r"-{4,}", "---", re.sub(r" +\|", " |", output)).strip()
    command = f"`python bench/{SECTIONS[name]}`"
    return f"## {name}\n\n{method}\n\n{command}, on {measured_on}.\n\n{tables}\n"


def store(path: Path, name: str, text: str) -> None:
    """Replace one section, and keep the others as they are."""
    before = path.read_text(encoding="utf-8") if path.exists() else ""
    parts = re.split(r"\n(?=## )", before)[1:]
    sections = {part.split()[1]: part for part in parts} | {name: text}
    ordered = (sections[each] for each in SECTIONS if each in sections)
    path.write_text("\n".join([PREFACE, *ordered]), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--output", type=Path, default=BENCH / "RESULTS.md")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]}: choose from {', '.join(SECTIONS)}")
    measured_on = machine()
    for name in options.sections or SECTIONS:
        store(options.output, name, section(name, measured_on, run(name)))


if __name__ == "__main__":
    main()
