"""The `fusedloss` command."""

import argparse
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from fusedloss._cli import _losses
from fusedloss._cli._check import check
from fusedloss._cli._losses import Record
from fusedloss._cli._memory import within_spare_memory
from fusedloss._cli._output import duration, ratio, with_progress
from fusedloss._cli._race import report, rivals
from fusedloss._cli._race.timing import CALLS, job_for, race
from fusedloss._engine import _runtime
from fusedloss._engine._runtime import choose_isa
from fusedloss.reference._table import aligned

_DTYPES = ["float32", "float64"]
_CHECK_SIZE = 10_007
_BENCH_SIZE = 250_000
# No machine holds more. Far past this, NumPy can't even count the bytes.
_LARGEST_SIZE = 2**53


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The exit status is 1 if a check fails, and 2 for a bad argument."""
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        choose_isa()
    except ValueError as error:
        parser.error(str(error))
    try:
        if max(getattr(options, "sizes", [0])) > _LARGEST_SIZE:
            raise MemoryError
        with within_spare_memory():
            found, text = options.run(options)
    except MemoryError:
        parser.error("not enough memory for this size")
    except argparse.ArgumentTypeError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    try:
        print(json.dumps(found, indent=2) if getattr(options, "json", False) else text, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has left. Python would try to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(not found.get("ok", True))


def _parser() -> argparse.ArgumentParser:
    # With no default, a subcommand can't undo a --json that came before it.
    output = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    output.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser = argparse.ArgumentParser(
        prog="fusedloss",
        parents=[output],
        description="With no command: check every loss against the reference, and time it.",
    )
    parser.add_argument("--version", action="version", version=f"fusedloss {_runtime.VERSION}")
    parser.set_defaults(run=_overview)
    commands = parser.add_subparsers(title="commands")

    def command(name: str, purpose: str, **defaults: Any) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, parents=[output], help=purpose, description=purpose)
        subparser.set_defaults(**defaults)
        return subparser

    checks = command("check", "compare the kernels with the NumPy reference", run=_checks)
    bench = command("bench", "time the losses beside NumPy and other libraries", run=_bench)
    command("info", "show the instruction set and the threads in use", run=_info)
    for subparser, size in ((checks, _CHECK_SIZE), (bench, _BENCH_SIZE)):
        subparser.add_argument(
            "--losses",
            nargs="+",
            type=_losses.parse,
            default=_losses.catalogue(),
            metavar="LOSS",
            help="such as mse or 'Huber(delta=2)' (default: all)",
        )
        subparser.add_argument(
            "--sizes",
            nargs="+",
            type=_count(at_least=2),
            default=[size],
            metavar="N",
            help=f"numbers of elements, such as 1e6 (default: {size})",
        )
        subparser.add_argument("--dtypes", nargs="+", choices=_DTYPES, default=_DTYPES)
    bench.add_argument(
        "--threads",
        nargs="+",
        type=_count(at_least=1),
        default=[None],
        metavar="N",
        help="thread counts (default: the library's)",
    )
    bench.add_argument(
        "--calls",
        nargs="+",
        choices=CALLS,
        default=["grad"],
        help="the value alone, with the gradient, or with the Hessian too (default: grad)",
    )
    bench.add_argument("--weights", action="store_true", help="weigh each target")
    bench.add_argument(
        "--peers", action="store_true", help="also race PyTorch, JAX and Numba, if installed"
    )
    bench.add_argument("--plot", type=_plot_file, metavar="FILE", help="draw the speed-ups")
    return parser


def _count(at_least: int) -> Any:
    def count(text: str) -> int:
        number = float(text)
        if not number.is_integer() or number < at_least:
            raise argparse.ArgumentTypeError(f"{text} is not a whole number from {at_least} up")
        return int(number)

    return count


def _plot_file(text: str) -> Path:
    """Checked now, since the timings may take minutes."""
    if importlib.util.find_spec("matplotlib") is None:
        raise argparse.ArgumentTypeError('it needs matplotlib: pip install ".[plot]" in the clone')
    path = Path(text)
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(f"{text} must end in .png, .svg or .pdf")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text} can't be written")
    return path


def _info(options: argparse.Namespace) -> tuple[Record, str]:
    found = dict(_runtime.info())
    rows = [(key, " ".join(v) if isinstance(v, list) else str(v)) for key, v in found.items()]
    return found, aligned(rows)


def _checks(options: argparse.Namespace) -> tuple[Record, str]:
    jobs = list(product(options.losses, options.sizes, options.dtypes))
    checks = [check(*job) for job in with_progress("checking", jobs)]
    rows = [("loss", "dtype", "size", "error/allowed", "check")]
    rows += [
        (
            c["loss"],
            c["dtype"],
            f"{c['size']:,}",
            "inf" if c["error"] is None else f"{c['error']:.2f}",
            _verdict([c]),
        )
        for c in checks
    ]
    return _with_heading({"checks": checks}, aligned(rows))


def _bench(options: argparse.Namespace) -> tuple[Record, str]:
    if options.peers and (missing := rivals.missing_peers()):
        print(f"not installed, so not raced: {', '.join(missing)}", file=sys.stderr)
    grid = product(options.losses, options.calls, options.sizes, options.dtypes, options.threads)
    # A score has only a value, which is timed once.
    jobs = dict.fromkeys(
        (loss, call if loss._description.differentiable else "value", size, dtype, threads)
        for loss, call, size, dtype, threads in grid
    )
    timings = []
    try:
        for loss, call, size, dtype, threads in with_progress("timing", list(jobs)):
            _runtime.set_num_threads(threads)
            job = job_for(loss, size, dtype, call, options.weights)
            timings.append(race(job, budget=0.025, peers=options.peers))
    finally:
        _runtime.set_num_threads(None)
    if options.plot:
        report.plot(timings, options.plot)
    return _with_heading({"timings": timings}, report.table(timings))


def _overview(options: argparse.Namespace) -> tuple[Record, str]:
    checks, timings = [], []
    rows = [["loss", "check", *(cell for dtype in _DTYPES for cell in (dtype, "vs NumPy"))]]
    for loss in with_progress("loss", _losses.catalogue()):
        checked = [check(loss, _CHECK_SIZE, dtype) for dtype in _DTYPES]
        timed = [race(job_for(loss, _BENCH_SIZE, dtype), budget=0.002) for dtype in _DTYPES]
        cells = (cell for t in timed for cell in (duration(t["seconds"]), ratio(t["speedup"])))
        rows.append([_losses.label(loss), _verdict(checked), *cells])
        checks += checked
        timings += timed
    job = f"Times are for the value and gradient of {_BENCH_SIZE:,} elements."
    caption = "\n".join([job, *report.gaps(timings)])
    return _with_heading({"checks": checks, "timings": timings}, f"{aligned(rows)}\n\n{caption}")


def _verdict(checks: list[Record]) -> str:
    return "ok" if all(check["ok"] for check in checks) else "FAILED"


def _with_heading(found: Record, table: str) -> tuple[Record, str]:
    """Adds the machine above the results, and the outcome of any checks below them."""
    info = _runtime.info()
    parts = [f"fusedloss {_runtime.VERSION}, {info['isa']}, threads: {info['threads']}", table]
    if checks := found.get("checks"):
        failures = [check["report"] for check in checks if not check["ok"]]
        parts += [*failures, f"{len(checks) - len(failures)} of {len(checks)} checks passed."]
        found = {"ok": not failures, **found}
    return {"info": info, **found}, "\n\n".join(parts)
