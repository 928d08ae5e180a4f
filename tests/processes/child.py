"""Runs a test's body in a fresh interpreter, where it may fork, hang or change the process."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

TESTS = str(Path(__file__).parents[1])
PRELUDE = f"import os, sys; sys.path.insert(0, {TESTS!r}); import numpy as np\n"
# Only a hang takes this long, even on a busy machine.
PATIENCE = 120


def run_python(code, **environment):
    """What `code` prints. It must succeed, and it finds `os`, `sys` and `np` imported."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OMP_", "GOMP_"))}
    with subprocess.Popen(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        # With no threads from NumPy's BLAS, any that a test counts are a call's.
        env=inherited | {"OPENBLAS_NUM_THREADS": "1"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            printed, errors = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
            # Its own children may be the ones that hang. macOS refuses a group that has ended.
            if hasattr(os, "killpg"):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, errors
    return printed.strip()
