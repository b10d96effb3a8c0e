"""Runs code in a process of its own, with `lw`, `np` and the function `f` at hand."""

import os
import subprocess
import sys

TRIPLE = "def f(a: u64, k: u64) -> u64:\n  return a * 3 + k"


def command(code):
    start = f"import lanewise as lw, numpy as np, sys\nf = lw.compile({TRIPLE!r}).f\n"
    return [sys.executable, "-c", start + code]


def python(code, **environment):
    variables = {k: v for k, v in (os.environ | environment).items() if v is not None}
    return subprocess.run(
        command(code), env=variables, capture_output=True, text=True, check=False, timeout=200
    )
