"""Files as people save them, and files that are too much."""

import codecs

import pytest

import lanewise as lw
from support.programs import build, refusal

TEXT = '"""Größe."""\n\n# 数\ndef f(größe: u32) -> u32:\n    if größe:  # é\n        return größe + \\\n  1\n    return 0\n'
VARIANTS = {
    "utf-8": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "tabs": TEXT.replace("    ", "\t").encode(),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16-unmarked": TEXT.encode("utf-16-le"),
    "utf-32": TEXT.encode("utf-32"),
    "no-final-newline": TEXT.rstrip().encode(),
    "trailing-space": (TEXT.replace(":\n", ":  \n   \n") + "  \n\f\n    ").encode(),
    "decomposed": TEXT.replace("return größe", "return gro\u0308ße").encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_program(variant, tmp_path):
    (tmp_path / "f.lw").write_bytes(VARIANTS[variant])
    f = lw.load(tmp_path / "f.lw").f
    assert f(größe=[0, 4]).tolist() == [0, 5]
    assert f.wgsl() == lw.compile(TEXT).f.wgsl()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"x = 1\r\n# caf\xe9\n", ":2:6: error[E100]: byte 0xe9 is not valid UTF-8"),
        (
            "def f():\n\u00a0\u00a0pass".encode(),
            ":2:1: error[E101]: unexpected character U+00A0 (no-break space)",
        ),
        (
            "x = “a”".encode(),
            ":1:5: error[E101]: unexpected character U+201C (left double quotation mark)",
        ),
        (
            b"def f():\n    pass\n\tpass",
            ":3:2: error[E102]: this line's indentation mixes tabs and spaces",
        ),
        (b"x = 1\x00\x1b[2J", "unexpected character U+0000"),
    ],
)
def test_the_cause_is_named(data, message, tmp_path):
    (tmp_path / "f.lw").write_bytes(data)
    with pytest.raises(lw.CompileError) as caught:
        lw.load(tmp_path / "f.lw")
    assert message in str(caught.value) and "\x1b" not in str(caught.value)


def in_function(body):
    return f"def f(a: u32) -> u32:\n {body}\n return a"


TOO_MUCH = {
    "power": lambda: "X = 9 ** 9 ** 9",
    "shift": lambda: "X = 1 << 10**12",
    "squares": lambda: "A0 = 10**300\n" + "".join(f"A{k + 1} = A{k} * A{k}\n" for k in range(99)),
    "digits": lambda: "X = " + "9" * 100_000,
    "brackets": lambda: "X = " + "(" * 50_000 + "1" + ")" * 50_000,
    "signs": lambda: "X = " + "-" * 20_000 + "1",
    "terms": lambda: in_function("a = " + "+".join(["a"] * 300_000)),
    "size": lambda: "#" * 3_000_000,
    "blocks": lambda: "def f():\n" + "".join(" " * k + "if 1:\n" for k in range(1, 200)),
    "unroll": lambda: in_function("for k in unroll(range(10**18)): a += 1"),
    "nested-unroll": lambda: in_function(
        "for j in unroll(range(999)):\n  for k in unroll(range(999)): a += 1"
    ),
    "call-depth": lambda: (
        "def f0(): pass\n" + "".join(f"def f{k + 1}(): f{k}()\n" for k in range(500))
    ),
    "doubling-calls": lambda: (
        "def f0(): pass\n" + "".join(f"def f{k + 1}(): f{k}(); f{k}()\n" for k in range(40))
    ),
    "specialising": lambda: "def f(k: Const[int]): f(2 * k); f(2 * k + 1)\ndef g(): f(1)",
    "forward-constants": lambda: "".join(f"A{k} = A{k + 1}\n" for k in range(900)) + "A900 = 1",
    "specialisations": lambda: (
        "".join(
            f"def f{k}(c: Const[int]): f{k + 1}(2 * c); f{k + 1}(2 * c + 1)\n" for k in range(30)
        )
        + "def f30(c: Const[int]): pass\ndef g(): f0(1)"
    ),
    "tuples": lambda: "A0 = 1, 1\n" + "".join(f"A{k + 1} = A{k}, A{k}\n" for k in range(40)),
    "many-unrolls": lambda: in_function("\n ".join(["for k in unroll(range(4096)): a += k"] * 99)),
    "local": lambda: in_function("big = local(u64, 10**6)"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_past_a_limit_the_refusal_is_short(kind):
    error = refusal(TOO_MUCH[kind]())
    assert error.code == "E104" and len(str(error.diagnostics[0])) < 700


def test_large_real_programs_are_within_the_limits(reference):
    source = f"TABLE: u32[:] = {list(range(4096))}\n" + in_function(
        "for k in unroll(range(1024)): a += TABLE[a % 4096] & k"
    )
    expected = 7
    for k in range(1024):
        expected += expected % 4096 & k
    assert build(source).f(7) == expected
