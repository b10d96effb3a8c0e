"""Kernels with serial loops around parallel ones, and what plain numpy makes of each."""

import numpy as np

SOURCE = """
WEIGHTS: i32[3] = [5, -7, 11]

@kernel
def heat(u: InOut[f32[n]], dt: f32, steps: int):
    new = scratch(f32, n)
    for step in range(steps):
        t = step * dt
        for i in grid(n):
            new[i] = u[i] + dt * (u[max(i - 1, 0)] - 2 * u[i] + u[min(i + 1, n - 1)]) + t
        for i in grid(n):
            u[i] = new[i]

@kernel
def counted(start: i64, stop: i64, by: i64, out: Out[i64[n]]):
    for k in range(start, stop, by):
        for i in grid(n):
            out[i] = out[i] * 3 + k + i

@kernel
def bitonic(x: InOut[i32[n]]):
    size = 2
    while size <= n:
        gap = size // 2
        while gap > 0:
            for pair in grid(n // 2):
                i = pair // gap * 2 * gap + pair % gap
                a, b = x[i], x[i + gap]
                if (a > b) == (i & size == 0):
                    x[i], x[i + gap] = b, a
            gap //= 2
        size *= 2

@kernel(workgroup=4)
def total(x: u64[n], out: Out[u64[1]]):
    pair = scratch(u64, 2, n)
    for i in grid(n):
        pair[0, i] = x[i]
    left, side = n, 0
    while left > 1:
        tile = shared(u64, 4)
        source, sink = pair[side], pair[1 - side]
        for g in groups(cdiv(left, 4)):
            t = local_id()
            tile[t] = source[g * 4 + t] if g * 4 + t < left else 0
            barrier()
            if t == 0:
                sink[g] = tile[0] + tile[1] + tile[2] + tile[3]
        left, side = cdiv(left, 4), 1 - side
    for _ in grid(min(n, 1)):
        out[0] = pair[side, 0]

@kernel
def edits(a: u8[m], b: u8[n], cost: Out[i32[m + 1, n + 1]]):
    for d in range(m + n + 1):
        first = max(0, d - n)
        for k in grid(min(d, m) - first + 1):
            i, j = first + k, d - first - k
            if i == 0 or j == 0:
                cost[i, j] = d
                continue
            changed = cost[i - 1, j - 1] + i32(a[i - 1] != b[j - 1])
            cost[i, j] = min(changed, cost[i - 1, j] + 1, cost[i, j - 1] + 1)

def weight(k: int) -> i32:
    return WEIGHTS[k % 3]

@kernel
def jumps(steps: int, last: int, a: Out[i32[n]], b: Out[i32[n]]):
    for step in range(steps):
        if step == 2:
            continue
        if step > last:
            break
        w = weight(step)
        if step % 2 == 0:
            for i in grid(n):
                b[i] = a[n - 1 - i] + w
        else:
            for i in grid(n):
                a[i] = b[i] * 2 + i

@kernel
def clocked(dt: f32, end: f64, out: Out[f64[3]]):
    t, wide, phase = f32(0), f64(0), (u8(200), f16(1))
    while wide < end:
        t += dt
        wide += f64(dt) / 3
        phase = phase[0] + 100, phase[1] * f16(1.1)
        for _ in grid(1):
            out[0] += f64(t)
            out[1] += wide
            out[2] += f64(phase[0]) + f64(phase[1])

@kernel
def unrolled(x: InOut[u32[n]], rounds: int):
    for k in unroll(range(3)):
        for _ in range(rounds + k):
            if k == 1:
                break
            for i in grid(n):
                x[i] = rotl(x[i], k + 1) + 1

@kernel
def sized_later(steps: int, out: Out[i32[n]]):
    size = 1
    for _ in range(steps):
        size *= 2
        for i in grid(n):
            out[i] += size
    marks = scratch(i32, size)
    for i in grid(size):
        marks[i] = i
    for i in grid(n):
        out[i] += marks[len(marks) - 1]

@kernel
def shifted(x: i32[n], steps: int, out: Out[i32[n]]):
    for step in range(steps):
        assert step < 50, "too many steps"
        for i in grid(n):
            out[i] += x[i + step // 3 * step]

@kernel
def talk(steps: int, out: Out[i32[1]]):
    for step in range(steps):
        print("step", step, step * 0.5)
        assert step < 3, "enough"
        for i in grid(1):
            out[i] += step + 10
            print("sum", out[i], step)
    print("done")

@kernel
def grown(steps: int, bits: int, out: Out[i32[1]]):
    size = 1
    for _ in range(steps):
        for i, j in grid(size, size):
            if i + j == 0:
                out[0] += 1
        size <<= 16
    if bits < 8:
        for i in grid(1 << bits):
            atomic_add(out[0], 10)
"""


def heat(u, dt, steps):
    dt = np.float32(dt)
    for step in range(steps):
        around = np.pad(u, 1, "edge")
        u = u + dt * (around[:-2] - 2 * u + around[2:]) + np.float32(step) * dt
    return u


def counted(start, stop, by, n):
    out = np.zeros(n, np.int64)
    for k in range(start, stop, by):
        out = out * 3 + k + np.arange(n)
    return out


def edits(a, b):
    cost = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i, j in np.ndindex(len(a), len(b)):
        changed = cost[i, j] + (a[i] != b[j])
        cost[i + 1, j + 1] = min(changed, cost[i, j + 1] + 1, cost[i + 1, j] + 1)
    return cost


def jumps(steps, last, n):
    a = b = np.zeros(n, np.int32)
    for step in (step for step in range(steps) if step != 2 and step <= last):
        if step % 2 == 0:
            b = a[::-1] + [5, -7, 11][step % 3]
        else:
            a = b * 2 + np.arange(n)
    return a, b


def clocked(dt, end):
    dt, t, wide, byte, half, out = (
        np.float32(dt),
        np.float32(0),
        0.0,
        200,
        np.float16(1),
        np.zeros(3),
    )
    while wide < end:
        t, wide = t + dt, wide + float(dt) / 3
        byte, half = (byte + 100) % 256, half * np.float16(1.1)
        out += [float(t), wide, byte + float(half)]
    return out


def check_answers(m):
    """Runs each kernel that has an answer through `m`, a module or an export of `SOURCE`."""
    rng, equal = np.random.default_rng(1), np.testing.assert_array_equal
    for n, steps in [(37, 5), (8, 0), (1, 1)]:
        start = rng.random(n, np.float32)
        m.heat(u := start.copy(), 0.1, steps)
        equal(u, heat(start, 0.1, steps))
    for bounds in [(0, 4, 1), (2**40, 2**40 - 9, -4), (3, 3, 1), (5, 0, 2)]:
        equal(m.counted(*bounds, n=9), counted(*bounds, 9))
    start = rng.integers(-99, 99, 64, np.int32)
    m.bitonic(x := start.copy())
    equal(x, np.sort(start))
    for n in (0, 1, 70):
        x = rng.integers(0, 2**64, n, np.uint64)
        equal(m.total(x), [x.sum()])
    a, b = (np.frombuffer(word, np.uint8).copy() for word in (b"kitten", b"sitting!"))
    equal(m.edits(a, b), edits(a, b))
    for steps, last in [(0, 9), (1, 9), (7, 9), (9, 4)]:
        equal(m.jumps(steps, last, n=6), jumps(steps, last, 6))
    equal(m.clocked(0.1, 0.4), clocked(0.1, 0.4))
    m.unrolled(x := np.array([1, 2], np.uint32), 1)
    equal(x, [((((k * 2 + 1) * 8 + 1) * 8 + 1) * 8 + 1) for k in (1, 2)])
    equal(m.sized_later(3, n=2), [2 + 4 + 8 + 7] * 2)
    equal(m.grown(1, 2), [41])
    equal(m.grown(1, 40), [1])  # an extent that overflows does no harm unless its loop runs
