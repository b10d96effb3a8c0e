"""Times text to WGSL at 200 and 2,000 lines, and the refusal of oversized sources."""

import os
import tempfile
from time import perf_counter

import lanewise as lw
from lanewise.base import disk_cache

HEAD = "@kernel\ndef f(x: u64[n], out: Out[u64[n]]):\n    for i in grid(n):\n        v0 = x[i]\n"


def straight(lines):
    body = "".join(f"        v{k + 1} = v{k} * {k + 3} ^ v{k // 2} >> 7\n" for k in range(lines))
    return f"{HEAD}{body}        out[i] = v{lines}\n"


def branches(lines):
    step = "        v{1} = 0\n        if v{0} & 1:\n            v{1} += x[v{0} % n]\n        v{1} += v{0}\n"
    body = "".join(step.format(k, k + 1) for k in range(lines // 4))
    return f"{HEAD}{body}        out[i] = v{lines // 4}\n"


def functions(lines):
    one = "def g{0}(a: u64) -> u64:\n    for j in range(3):\n        a += a >> {0} % 9\n    return a\n"
    calls = "".join(f"        v0 = g{k}(v0)\n" for k in range(lines // 5))
    return "".join(map(one.format, range(lines // 5))) + f"{HEAD}{calls}        out[i] = v0\n"


OVERSIZED = {
    "`9 ** 9 ** 9`": "X = 9 ** 9 ** 9",
    "50,000 brackets": "X = " + "(" * 50_000 + "1" + ")" * 50_000,
    "300,000 terms": "X = " + "+".join(["1"] * 300_000),
}


def best_ms(action, text):
    times = []
    for _ in range(3):
        disk_cache.clear()
        start = perf_counter()
        action(text)
        times.append(perf_counter() - start)
    return min(times) * 1e3


def refuse(text):
    try:
        lw.compile(text)
    except lw.CompileError:
        return
    raise AssertionError("it compiled")


def main():
    folder = tempfile.TemporaryDirectory()
    os.environ["LANEWISE_CACHE_DIR"] = folder.name
    print("| Program | 200 lines, ms | 2,000 lines, ms | Ratio |\n|---|---|---|---|")
    for shape in (straight, branches, functions):
        small, large = (best_ms(lambda t: lw.compile(t).f.wgsl(), shape(n)) for n in (200, 2000))
        print(f"| {shape.__name__} | {small:.0f} | {large:.0f} | {large / small:.1f} |")
    print("\n| Refused | ms |\n|---|---|")
    for name, text in OVERSIZED.items():
        print(f"| {name} | {best_ms(refuse, text):.0f} |")


if __name__ == "__main__":
    main()
