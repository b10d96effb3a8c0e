"""Breaks the prelude in one small way at a time, and reports the share that the tests catch.

`make mutants ARGS="int64 divide64"` keeps to those files or functions. The tests are the suite's own, on the
device that interprets lowered IR; each mutant gets those that reach its function, in a forked process.
"""

import ast
import os
import re
import signal
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from lanewise.lowering import prelude_loader
from lanewise.lowering.legalise import expand

TESTS = Path(__file__).parent
SUITE = [
    "language/test_integer_parity.py",
    "language/test_float_parity.py",
    "language/test_casts.py",
]
SUITE += ["language/test_cooperative.py", "language/test_f64.py", "lowering"]
SECONDS_A_MUTANT = 120
# Each line is a mutant that gives the same answers, or answers as good; a comment says why.
EQUIVALENT = TESTS / "equivalent_mutants.txt"


@dataclass(frozen=True)
class Mutant:
    function: str
    kind: str
    node: ast.AST
    new: str

    def __str__(self):
        return f"{self.function}: {ast.unparse(self.node).splitlines()[0]} => {self.new}"

    def apply(self):
        source, node = prelude_loader.definitions()[self.function], self.node
        start = source.line_starts[node.lineno - 1] + node.col_offset
        end = source.line_starts[node.end_lineno - 1] + node.end_col_offset
        new = self.new if isinstance(node, ast.stmt) else f"({self.new})"
        source.text = source.text[:start] + new + source.text[end:]


def is_integer(node):
    return isinstance(node, ast.Constant) and type(node.value) is int


def changes(node):
    """(kind, replacement) for each way to break `node`."""
    text = ast.unparse
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.BitOr(), right):
            yield "dropped carry or term", text(left)
        case ast.BinOp(left, ast.LShift() | ast.RShift() as op, right) if is_integer(right):
            yield (
                "wrong shift or boundary",
                text(ast.BinOp(left, op, ast.Constant(right.value - 1))),
            )
        case ast.BinOp(left, ast.BitAnd(), ast.Constant(31)):
            yield "wrong shift or boundary", text(left)
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() as op], [right]):
            other = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}[type(op)]
            yield "wrong shift or boundary", text(ast.Compare(left, [other()], [right]))
        case ast.IfExp(_, then, otherwise):
            yield "missing correction", text(then)
            yield "missing correction", text(otherwise)
        case ast.AugAssign() | ast.If():
            yield "missing correction", "pass"


def mutants(files):
    for source in dict.fromkeys(prelude_loader.definitions().values()):
        for function in ast.parse(source.text).body:
            is_function = isinstance(function, ast.FunctionDef)
            if is_function and (not files or {Path(source.name).stem, function.name} & set(files)):
                for node in ast.walk(function):
                    yield from (
                        Mutant(function.name, kind, node, new) for kind, new in changes(node)
                    )


def forget_what_was_compiled():
    from support import programs, stages

    prelude_loader._instances = prelude_loader.Instances()
    for cached in (
        prelude_loader._unit,
        prelude_loader.prelude_function,
        programs.build,
        stages.verified_stages,
    ):
        cached.cache_clear()


def passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False))


class Runner:
    def __init__(self, files):
        self.files = files
        self.survivors = []

    def pytest_collection_modifyitems(self, items):
        from support import browser

        browser.CHROMIUM = None
        wanted = ("lowered", "every-stage", "worst", "just_below")
        items[:] = [item for item in items if any(word in item.nodeid for word in wanted)]

    def reach(self, items):
        """The tests that use each function, the quickest first."""
        from support import programs, stages

        reached, seconds, body = defaultdict(list), {}, expand._Expand.body
        for item in items:

            def note(self, old, new, item=item):
                if old.from_prelude:
                    reached[re.match(r"(?:def )?(\w+)", old.span.text)[1]].append(item)
                body(self, old, new)

            programs.build.cache_clear(), stages.verified_stages.cache_clear()
            expand._Expand.body, start = note, time.perf_counter()
            for report in runtestprotocol(item, log=False):
                assert not report.failed, report.longreprtext
            seconds[item] = time.perf_counter() - start
        expand._Expand.body = body
        return {name: sorted(set(found), key=seconds.get) for name, found in reached.items()}

    def is_caught(self, mutant, items):
        if child := os.fork():
            return os.waitpid(child, 0)[1] != 0
        signal.alarm(SECONDS_A_MUTANT)
        mutant.apply()
        forget_what_was_compiled()
        os._exit(not all(map(passes, items)))

    def pytest_runtestloop(self, session):
        chosen = list(mutants(self.files))
        reached, tally = self.reach(session.items), defaultdict(Counter)
        known = set(EQUIVALENT.read_text("utf-8").splitlines())
        for mutant in chosen:
            if str(mutant) in known:
                outcome = "equivalent"
            elif self.is_caught(mutant, reached.get(mutant.function, [])):
                outcome = "caught"
            else:
                outcome = "missed"
                self.survivors.append(mutant)
                print(f"missed {mutant}", file=sys.__stderr__, flush=True)
            tally[mutant.kind][outcome] += 1
        self.report = ["| Mutant | Caught | Equivalent | Missed |", "|---|---|---|---|"]
        self.report += [
            f"| {k} | {c['caught']} | {c['equivalent']} | {c['missed']} |" for k, c in tally.items()
        ]
        return True


if __name__ == "__main__":
    runner = Runner(sys.argv[1:])
    pytest.main(
        [
            "-q",
            "-s",
            "--tb=line",
            "--assert=plain",
            "-p",
            "no:cacheprovider",
            *(str(TESTS / name) for name in SUITE),
        ],
        [runner],
    )
    print("\n".join(runner.report))
    sys.exit(bool(runner.survivors))
