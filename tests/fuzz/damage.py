"""Damages valid IR. What comes of it is refused with a place, or is as sound as any kernel."""

import random
import re
from contextlib import redirect_stdout, suppress
from functools import cache
from io import StringIO
from pathlib import Path

import numpy as np

import lanewise as lw
from fuzz import aggregates, programs
from lanewise import ir
from lanewise.ir.nodes import Access
from lanewise.ir.ops import OPS
from lanewise.ir.target import Options
from lanewise.ir.types import SCALARS
from lanewise.lowering import passes
from lanewise.lowering.settings import Settings
from lanewise.testing.patience import Patience, TooLongError
from support.stages import TARGET

ROOT = Path(__file__).parents[2]
TYPES = [*SCALARS, "int", "None", "vec2[f32]", "vec4[u32]", "vec3[bool]", "tuple[u8, f64]"]
TYPES += ["mat[f32, 2, 3]", "fixed[u8, 5]", "S1"]
NUMBERS = ["0", "1", "-1", "2", "31", "64", "300", "2147483647", "-2147483648", "4294967295", "0.5"]
_MARKS = '( ) [ ] , : = -> - + ** % $ ` " # . \\ \t \0 é \ud800 1e999 0x 1_ (1,) () nan True'
_WORDS = "def kernel for if else loop with unchecked host arg const var table view shared struct"
INTRUDERS = [
    *f"{_MARKS} {_WORDS}".split(" "),
    *["with atomic", "with writable=False", "with workgroup=3", "with inline", "with from_end=0"],
    *["\n", "\n  ", '"x"', "`a b`", "u8(3)", "launch()", "x.shape[0]", "9" * 5000],
]


@cache
def _stored():
    texts = [path.read_text("utf-8") for path in sorted(ROOT.glob("tests/compatibility/ir-1/*"))]
    for module in map(lw.load, sorted(ROOT.glob("examples/*.lw"))):
        kernels = [module[name] for name in module if isinstance(module[name], lw.Kernel)]
        texts += [k.ir() for k in kernels if not k._interface.constants]
    return texts


def _kind(token):
    if token in SCALARS or token in OPS:
        return "type" if token in SCALARS else "op"
    return "number" if token[0].isdigit() else token[0] if token[0] in "%$" else "word"


def _damaged_token(text, rng):
    tokens = re.findall(r"[%$]?[\w.]+|\n *|\S| +", text)
    words = [k for k, token in enumerate(tokens) if k > 5 and re.match(r"[%$]?\w", token)]
    at, way = rng.choice(words), rng.randrange(8)
    if way < 2:
        at = rng.randrange(len(tokens))
        tokens[at] = rng.choice(
            ["", f"{tokens[at]} {rng.choice(INTRUDERS)} ", rng.choice(INTRUDERS)]
        )
    elif way < 3:
        tokens[at] = rng.choice([*NUMBERS, f"unchecked {tokens[at]}"])
    else:  # another of its kind, so that it reaches the verifier
        kind = _kind(tokens[at])
        near = [tokens[k] for k in words if abs(k - at) < 150 and _kind(tokens[k]) == kind]
        others = {"type": TYPES, "op": list(OPS), "number": NUMBERS}.get(kind, near)
        if kind == "op" and way < 7:
            others = [name for name, op in OPS.items() if op.signature == OPS[tokens[at]].signature]
        tokens[at] = rng.choice(others)
    return "".join(tokens)


def _damaged_line(text, rng):
    lines = text.split("\n")
    at, other = (rng.randrange(min(2, len(lines) - 1), len(lines)) for _ in "ab")
    indent = lines[at][: len(lines[at]) - len(lines[at].lstrip())]
    lines[at : at + 1] = rng.choice(
        [
            [],
            [],
            [lines[at]] * 2,
            [lines[at][2:]],
            [indent + lines[other].lstrip(), lines[at]],
            [indent + rng.choice(["break", "continue", "return", "barrier", "pass"])],
            [indent + rng.choice(["if True:", "for %new in range(3):"]), "  " + lines[at]],
        ]
    )
    return "\n".join(lines)


def survive(seed, adapter, browser, structs=False):
    """Says how far the IR of this seed got."""
    rng = random.Random(seed)
    generate = (aggregates if structs else programs).generate
    case = generate(rng) if rng.random() < 0.6 or structs else None
    stage = "frontend" if rng.random() < 0.8 else rng.choice(passes.STAGES)
    text = lw.compile(case.text).main.ir(stage) if case else rng.choice(_stored())
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        text = rng.choice([_damaged_token, _damaged_token, _damaged_line])(text, rng)
    try:
        return _use(text, case, rng, adapter, browser)
    except lw.CompileError as refusal:
        assert "^" in str(refusal) and f"<ir>:{refusal.line}:" in str(refusal), refusal
        assert "not IR" not in str(refusal), refusal
        return "refused"
    except Exception as problem:
        problem.add_note(f"seed {seed}:\n{text}")
        raise


def _use(text, case, rng, adapter, browser):
    module = ir.parse(text)
    assert str(ir.parse(str(module))) == str(module)
    for kernel in module.kernels[:1]:
        with suppress(lw.CompileError):
            passes.run_alone(rng.choice(passes.PASSES), kernel, Settings(TARGET, Options()))
    compiled = lw.compile(module, optimize=rng.random() < 0.8)
    for member in map(compiled.__getitem__, compiled):
        if isinstance(member, lw.Kernel):
            for inst in member._shown({}).kernel.instructions():
                if isinstance(inst.attr, Access) and inst.op != "clear":
                    assert len(inst.attr.checked) == inst.attr.buffer.rank
        wgsl = member.wgsl() if hasattr(member, "wgsl") else None  # a struct has none
        if browser and wgsl:
            browser.assert_accepts(wgsl)
    if case is None or "main" not in list(compiled):
        return "compiled"
    try:
        with Patience().interpreter():
            expected = _outcome(compiled.main, case)
    except (lw.ArgumentError, TooLongError):
        return "compiled"
    with adapter:
        actual = _outcome(compiled.main, case)
    # Damage can bring races and inexact ops, whose results may differ.
    with suppress(lw.KernelError):
        if not re.search(r"atomic|f(16|32|64)|subgroup", text):
            _outcome(compiled.main.check, case, raises=True)
            np.testing.assert_equal(actual, expected)
            return "agreed"
    return "ran"


def _outcome(main, case, raises=False):
    arguments = {name: value.copy() for name, value in case.arguments.items()}
    with redirect_stdout(StringIO()), suppress(() if raises else lw.KernelError):
        main(**arguments)
    return arguments
