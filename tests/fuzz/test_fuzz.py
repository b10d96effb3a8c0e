"""A seeded share of the long runs."""

import random
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import given, reject, settings
from hypothesis import strategies as st

import lanewise as lw
from fuzz import aggregates, damage, gradients, oracle, pipelines, programs, witnesses
from support.devices import ADAPTERS, ROUTES, int64_modes

EXAMPLES = [
    path.read_text("utf-8") for path in sorted(Path(__file__).parents[2].glob("examples/*.lw"))
]
INTRUDERS = [
    *[
        "(",
        ")",
        "[",
        "]",
        ",",
        ":",
        ".",
        "=",
        "==",
        "->",
        "+",
        "-",
        "*",
        "**",
        "//",
        "<<",
        "not",
        "and",
        "or",
        "if",
        "else",
        "for",
        "while",
        "in",
        "def",
        "return",
    ],
    *[
        "0",
        "-1",
        "1e99",
        "2**64",
        "0x",
        "1_",
        "''",
        '"x"',
        "None",
        "True",
        "n",
        "i",
        "_",
        "u8",
        "f32",
        "int",
        "bool",
        "vec3",
        "Out",
        "Const",
        "T",
        "tuple",
    ],
    *[
        "grid",
        "groups",
        "range",
        "unroll",
        "local",
        "shared",
        "scratch",
        "barrier",
        "uniform",
        "print",
        "len",
        "min",
        "kernel",
    ],
    *["\n", "\n    ", "\t", "\\", "@", "#", "\0", "é", "\ud800"],
]


def routes_for(case, adapter):
    """A GPU runs each program as SPIR-V in every way. A software adapter's ways take turns."""
    routes, turn = ROUTES[adapter], len(case.text) % 4
    return routes[turn : turn + 1] if adapter.kind == "software" else routes


@settings(max_examples=3 * settings().max_examples // 2)
@given(programs.cases(), st.integers(0, 1))
def test_every_witness_agrees_on_a_random_program(adapter, browser, case, mode):
    try:
        witnesses.agree(
            case, [adapter], browser, int64_modes(adapter)[-mode], routes_for(case, adapter)
        )
    except oracle.Unspecified:
        reject()


def test_random_float_programs_give_numpys_bits(adapter, browser_if_installed):
    first, agreed = 1000 * ADAPTERS.index(adapter), 0
    for seed in range(first, first + settings().max_examples // 2):
        with suppress(oracle.Unspecified):
            case = programs.generate(random.Random(seed), floats=True)
            routes = routes_for(case, adapter)
            witnesses.agree(case, [adapter], browser_if_installed, in_spirv=routes)
            for route in routes:
                pipelines.agree(seed, route)
            pipelines.agree(seed, adapter, browser_if_installed)
            agreed += 1
    assert agreed > settings().max_examples // 4


def test_programs_with_structs_agree_with_plain_python():
    for seed in range(3 * settings().max_examples):
        witnesses.agree_on_reference(aggregates.generate(random.Random(seed)))


def test_every_witness_agrees_on_programs_with_structs(adapter, browser_if_installed):
    first = 1000 * ADAPTERS.index(adapter)
    for seed in range(first, first + 1 + settings().max_examples // 10):
        case = aggregates.generate(random.Random(seed))
        witnesses.agree(case, [adapter], browser_if_installed, in_spirv=routes_for(case, adapter))


def test_derivatives_of_random_programs_agree_with_differences(adapter):
    first, agreed = 1000 * ADAPTERS.index(adapter), 0
    for case in map(gradients.generate, range(first, first + settings().max_examples // 4)):
        with suppress(oracle.Unspecified):
            gradients.agree_everywhere(case, adapter)
            agreed += 1
    assert agreed >= settings().max_examples // 8


@st.composite
def mutated(draw):
    rng = draw(st.randoms(use_true_random=True))
    text = rng.choice(EXAMPLES) if rng.random() < 0.5 else programs.generate(rng).text
    tokens = re.findall(r"\w+|\n *|\S| +", text)
    solid = [k for k, token in enumerate(tokens) if token.strip(" ")]
    words = [k for k in solid if tokens[k][0].isalnum()]
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, word = rng.choice(solid), rng.choice(words)
        match rng.randrange(6):
            case 0:
                tokens[at] = ""
            case 1:
                tokens[at] += f" {rng.choice(INTRUDERS)} "
            case 2:
                tokens[word] = rng.choice(INTRUDERS)
            case _:  # it still parses, and so reaches the type checker
                tokens[word] = tokens[rng.choice(words)]
    return "".join(tokens)


@settings(max_examples=60 * settings().max_examples)
@given(mutated())
def test_mutated_source_compiles_or_is_refused(text):
    try:
        module = lw.compile(text)
        for member in map(module.__getitem__, module):
            if isinstance(member, lw.Kernel) and not member._interface.declaration.is_generic:
                assert "@compute" in member.wgsl()
    except lw.CompileError as refusal:
        assert f"error[{refusal.code}]" in str(refusal) and refusal.line >= 1


def test_damaged_ir_is_refused_at_a_line_or_is_sound(adapter, browser_if_installed):
    first, count = 1000 * ADAPTERS.index(adapter), 10 * settings().max_examples
    seeds = range(first, first + count)
    outcomes = Counter(damage.survive(seed, adapter, browser_if_installed) for seed in seeds)
    assert count // 2 < outcomes["refused"] < count
