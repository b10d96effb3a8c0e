"""Each WGSL statement belongs to the source line whose work it does.

In the programs drawn here, every line has a number and arrays that no other line has. So the text
of a statement says which line it came from, without asking the compiler.
"""

import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.ir.target import WEBGPU

ROOMY = replace(WEBGPU, max_storage_buffers=64)
EXAMPLES = Path(__file__).parents[2] / "examples"
FIRST_MARK = 70_000


class Drawing:
    """Writes a kernel and its helpers. Line `k` has the arrays `x{k}` and `o{k}`."""

    def __init__(self, seed, first_line=1, is_plain=False):
        self.rng, self.is_plain = random.Random(seed), is_plain
        self.type = "u32" if is_plain else self.rng.choice(["u32", "u32", "u64", "f32"])
        self.axes, self.index = self.rng.choice([("n", "i")] * 2 + [("m, n", "j, i")] * (not is_plain))  # fmt: skip
        self.lines, self.parameters, self.marked = [""] * (first_line - 1), [], set()
        self.add(f"def helper(a: {self.type}) -> {self.type}:")
        self.add(f"    b = {self.stirred('a')}")
        self.add(f"    return {self.stirred('b')}")
        self.add(f"def gather(table: {self.type}[:], at: int) -> {self.type}:")
        self.add(f"    return {self.stirred('table[at]')}")
        self.marked.clear()  # they may go uncalled
        self.add("@kernel")
        head = self.add("")
        self.add(f"    for {self.index} in grid({self.axes}):")
        self.add(f"        v = {self.stirred(self.loaded())}")
        self.block(" " * 8, self.rng.randrange(1, 6))
        self.store(" " * 8)
        self.lines[head] = f"def f({', '.join(self.parameters)}):"
        self.text = "\n".join(self.lines)

    def add(self, line):
        self.lines.append(line)
        return len(self.lines) - 1

    def stirred(self, value):
        self.marked.add(line := len(self.lines) + 1)
        mark = FIRST_MARK + line
        return f"abs({value}) * {mark}.0" if self.type == "f32" else f"(({value}) >> 1) ^ {mark}"

    def array(self, letter, axes=None, element=None):
        name = f"{letter}{len(self.lines) + 1}"
        narrow = [] if self.is_plain else ["u8", "u16"]
        element = element or self.rng.choice([self.type, self.type, *narrow])
        array = f"{element}[{axes or self.axes}]"
        self.parameters.append(f"{name}: {f'Out[{array}]' if letter == 'o' else array}")
        return name, element

    def loaded(self):
        match 0 if self.is_plain else self.rng.randrange(6):
            case 4:
                return f"{self.type}({self.array('x', 'size')[0]}[i * 7 + 1])"
            case 5:
                name = self.array("x", "4 * n", self.type)[0]
                return " + ".join(f"{name}[4 * i + {k}]" for k in range(4))
        return f"{self.type}({self.array('x')[0]}[{self.index}])"

    def store(self, indent):
        name, element = self.array("o")
        self.add(f"{indent}{name}[{self.index}] = {element}({self.stirred('v')})")

    def block(self, indent, count):
        for _ in range(count):
            match self.rng.randrange(9 if len(indent) < 16 else 5):
                case 0:
                    self.store(indent)
                case 1:
                    self.add(f"{indent}v = {self.stirred('helper(v)')}")
                case 2 if not self.is_plain:
                    table = self.array("t", "size", self.type)[0]
                    self.add(f"{indent}v = {self.stirred(f'v + gather({table}, i)')}")
                case 2 | 3 | 4:
                    self.add(f"{indent}v = {self.stirred(f'v + {self.loaded()}')}")
                case 5 | 6:
                    self.add(f"{indent}if ({self.stirred('v')}) > v:")
                    self.block(indent + " " * 4, self.rng.randrange(1, 3))
                case _:
                    self.add(
                        f"{indent}for k{len(indent)} in range({self.rng.choice([2, 40, 'i, n, 64'])}):"
                    )
                    self.add(f"{indent}    v = {self.stirred('v')}")
                    self.block(indent + " " * 4, self.rng.randrange(2))


def lines_named_in(statement):
    marks = (int(x, 0) - FIRST_MARK for x in re.findall(r"\b(0x[\da-fA-F]{5,}|7\d{4})", statement))
    arrays = re.findall(r"(?:\b|load_|store_)[xo](\d+)(?:\[|\(|_store\(|_load\()", statement)
    return {line for line in marks if 0 < line < 500} | set(map(int, arrays))


def assert_mapped(shader, marked):
    seen, is_in_function = set(), False
    for text, span in zip(shader.text.splitlines(), shader.source_map, strict=True):
        is_in_function |= text.startswith("fn ")
        if is_in_function and span and not span.is_compilers:
            assert lines_named_in(text) <= {span.line}, f"{text}\nis under line {span.line}"
            if text.lstrip().startswith(("while", "for")):
                assert "for " in span.source.lines[span.line - 1], text
            seen |= lines_named_in(text)
    assert seen >= marked


@pytest.mark.parametrize("seed", range(60))
def test_statements_belong_to_their_lines(seed):
    drawn = Drawing(seed)
    kernel = lw.compile(drawn.text, optimize=seed % 6 > 0).f
    assert_mapped(kernel._shown({}).shader(ROOMY), drawn.marked)


@pytest.mark.parametrize("seed", range(15))
def test_so_they_do_after_fusion(seed, reference):
    drawings = [Drawing(seed, is_plain=True), Drawing(seed + 100, 100, is_plain=True)]
    kernels = [lw.compile(each.text).f for each in drawings]

    @lw.fuse
    def both(x):
        results = []
        for drawn, kernel in zip(drawings, kernels, strict=True):
            found = kernel(**{p.split(":")[0]: x for p in drawn.parameters if p[0] == "x"})
            results += found if isinstance(found, tuple) else [found]
            x = results[-1]
        return results

    (launch,) = both.graph(lw.to_device(np.zeros(64, "u4")))._after
    shader = launch.program.shader(ROOMY)
    # The arrays have other names by now, so only the numbers tell.
    numbers_only = replace(shader, code=re.sub(r"\b([xo])(\d)", r"\1_\2", shader.text))
    assert_mapped(numbers_only, drawings[0].marked | drawings[1].marked)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.lw")), ids=lambda path: path.stem)
def test_only_the_compilers_helpers_belong_to_no_line(path):
    module = lw.load(path)
    for kernel in (module[name] for name in module if isinstance(module[name], lw.Kernel)):
        shader, is_helper = kernel._shown({}).shader(WEBGPU), False
        for line, span in zip(shader.text.splitlines(), shader.source_map, strict=True):
            if line.startswith(("fn ", "//", "@compute")):
                is_helper = span.is_compilers
            assert not line or span.is_compilers == is_helper, line
