"""A fused function does what the unfused one would, whatever Python state it uses or changes."""

import copy
import cProfile
import functools
import itertools
import logging
import os
import random
import sys
import time
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, field, replace
from enum import Enum
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops

X = np.arange(12, dtype=np.int64) - 4
# Enough for a function that keeps changing its state to be recorded with and without a snapshot.
CALLS = 8

PRELUDE = """
class Box:
    def __init__(self, **fields): vars(self).update(fields)
class Slotted:
    __slots__ = ("k", "other")
"""
# The setup defines `f(x)`, and the change runs between its calls with a new number `n`.
READS = {
    "global": ("K = 2\ndef f(x): return x * K", "K = n"),
    "type of a global": ("K = 2\ndef f(x): return x * K", "K = (2, 2.0)[n % 2]"),
    "sign of a zero": ("K = 0.0\ndef f(x): return np.copysign(x, K)", "K = -K"),
    "closure": (
        "def make(k):\n  def put(n):\n    nonlocal k; k = n\n  return lambda x: x * k, put\n"
        "f, put = make(2)",
        "put(n)",
    ),
    "default": ("def f(x, k=2): return x * k", "f.__defaults__ = (n,)"),
    "keyword default": ("def f(x, *, k=2): return x * k", "f.__kwdefaults__['k'] = n"),
    "mutable default": ("ks = [2]\ndef f(x, ks=ks): return x * ks[0]", "ks[0] = n"),
    "deep attribute": ("a = Box(b=Box(k=2))\ndef f(x): return x * a.b.k", "a.b.k = n"),
    "rebound attribute": ("a = Box(b=Box(k=2))\ndef f(x): return x * a.b.k", "a.b = Box(k=n)"),
    "replaced __dict__": ("a = Box(k=2)\ndef f(x): return x * a.k", "a.__dict__ = {'k': n}"),
    "class attribute": ("class A(Box): pass\nBox.k = 2\na = A()\nf = lambda x: x * a.k", "A.k = n"),
    "shadowed class attribute": ("Box.k = 2\na = Box()\ndef f(x): return x * a.k", "a.k = n"),
    "slot": ("a = Slotted(); a.k = 2\ndef f(x): return x * a.k", "a.k = n"),
    "namespace": ("a = SimpleNamespace(k=2)\ndef f(x): return x * a.k", "a.k = n"),
    "module": ("m = ModuleType('m'); m.k = 2\ndef f(x): return x * m.k", "m.k = n"),
    "function attribute": ("def f(x): return x * getattr(f, 'k', 2)", "f.k = n"),
    "computed name": ("a = Box(k1=2)\nf = lambda x: x * getattr(a, f'k{x.ndim}')", "a.k1 = n"),
    "format": ("a = Box(k=2)\ndef f(x): return x * int('{0.k}'.format(a))", "a.k = n"),
    "list": ("ks = [1]\ndef f(x): return sum(x * k for k in ks)", "ks.append(n)"),
    "dict": ("d = {'a': [{'k': 2}]}\ndef f(x): return x * d['a'][0]['k']", "d['a'][0]['k'] = n"),
    "order": (
        "d = OrderedDict(a=1, b=2)\ndef f(x): return x * next(iter(d.values()))",
        "d.move_to_end(next(iter(d)))",
    ),
    "set": ("s = set()\ndef f(x): return x * len(s)", "s.add(n)"),
    "tuple": ("t = namedtuple('T', 'a')([2])\ndef f(x): return x * t.a[0]", "t.a[0] = n"),
    "long list": ("ks = list(range(30_000))\ndef f(x): return x * ks[-1]", "ks[-1] = n"),
    "helper": ("K = 2\ndef g(x): return x * K\ndef f(x): return g(x) + 1", "K = n"),
    "rebound helper": ("g = abs\ndef f(x): return g(x)", "g = lambda x, n=n: x + n"),
    "shadowed built-in": ("def f(x): return abs(x)", "abs = lambda x, n=n: x + n"),
    "fused helper": ("K = 2\ng = fuse(lambda x: x * K)\ndef f(x): return g(x) + 1", "K = n"),
    "partial": ("a = Box(k=2)\nf = functools.partial(lambda a, x: x * a.k, a)", "a.k = n"),
    "method": ("Box.g = lambda self, x: x * self.k\na = Box(k=2)\nf = a.g", "a.k = n"),
    "property": (
        "K = 2\nBox.k = property(lambda self: K + 1)\na = Box()\ndef f(x): return x * a.k",
        "K = n",
    ),
    "operator": ("Box.__call__ = lambda self, x: x * self.k\nf = Box(k=2)", "f.k = n"),
    "rebound operator": (
        "Box.__len__ = lambda self: 2\na = Box()\ndef f(x): return x * len(a)",
        "Box.__len__ = lambda self, n=n: n",
    ),
    "__getattr__": (
        "d = {'k': 2}\nBox.__getattr__ = lambda self, name: d[name]\na = Box()\n"
        "def f(x): return x * a.k",
        "d['k'] = n",
    ),
    "constructor": (
        "K = 2\nclass A:\n  def __init__(self): self.k = K\ndef f(x): return x * A().k",
        "K = n",
    ),
    "cached function": (
        "g = functools.cache(lambda: [2])\ndef f(x): return x * g()[0]",
        "g()[0] = n",
    ),
    "import": (
        "os.environ['FUSED_K'] = '2'\n"
        "def f(x):\n  import os\n  return x * int(os.environ['FUSED_K'])",
        "os.environ['FUSED_K'] = str(n)",
    ),
    "rebound numpy array": ("w = np.arange(12)\ndef f(x): return x * w", "w = w + n"),
    "numpy array": ("w = np.arange(12)\ndef f(x): return x * w", "w[3] = n"),
    "numpy element": ("w = np.arange(12)\ndef f(x): return x * w[3]", "w[3] = n"),
    "numpy view": ("w = np.arange(24); v = w[::2]\ndef f(x): return x * v", "w[2] = n"),
    "buffer": ("w = bytearray(12)\ndef f(x): return x + np.frombuffer(w, 'u1')", "w[3] = n"),
    "rebound device array": ("w = put(X)\ndef f(x): return x * w", "w = put(X + n)"),
    "resized device array": ("w = put([1])\nf = lambda x: x * w.sum()", "w = put(np.arange(n))"),
    "aliased device arrays": (
        "a, b = put(X), put(X)\ndef f(x):\n  np.add(a, x, out=a)\n  return a + b",
        "b = a if n % 2 else put(X)",
    ),
    "axis": ("A = 0\ndef f(x): return x.reshape(3, 4).sum(axis=A)", "A = n % 2"),
    "returned number": ("K = 2\ndef f(x): return K", "K = n"),
}
# These change their own state, of which `state()` gives the part to compare.
WRITES = {
    "counter": "n = 0\ndef f(x, dt):\n  global n; n += 1\n  return x * n\nstate = lambda: n",
    "unread counter": "a = Box(n=0)\ndef f(x, dt):\n  a.n += 1\n  return x\nstate = lambda: a.n",
    "clock": "a = Box(t=0.0)\ndef f(x, dt):\n  a.t += dt\n  return x * a.t\nstate = lambda: a.t",
    "stored scalar": "a = Slotted()\ndef f(x, dt): a.k = dt, x.size\nstate = lambda: a.k",
    "new device array": (
        "a = Box(x=put(X))\ndef f(x, dt): a.x = a.x + x\nstate = lambda: [np.asarray(a.x)]"
    ),
    "new array": "a = Box(x=X)\ndef f(x, dt): a.x = a.x + x\nstate = lambda: a.x",
    "stored argument": (
        "a = Box(last=0)\ndef f(x, dt):\n  step, a.last = x - a.last, x\n  return step\n"
        "state = lambda: a.last"
    ),
    "history": "log = []\ndef f(x, dt): log.append((dt, (x * 2).sum()))\nstate = lambda: log",
    "history of objects": (
        "log = deque(maxlen=3)\ndef f(x, dt): log.append(Box(row={'dt': [dt * 2]}))\n"
        "state = lambda: [each.row for each in log]"
    ),
    "list that is read": (
        "log = []\ndef count(): return len(log)\n"
        "def f(x, dt):\n  log.append(1)\n  return x * count()\nstate = lambda: log"
    ),
    "tally": "c = Counter()\ndef f(x, dt): c[dt] += 1\nstate = lambda: dict(c)",
    "defaultdict": "d = defaultdict(list)\ndef f(x, dt): d[0].append(1)\nstate = lambda: d[0]",
    "numpy element": "w = np.zeros(2)\ndef f(x, dt):\n  w[0] += dt\n  return x * w[0]\n"
    "state = lambda: w",
    "rotation": (
        "bs = [put(X), put(X * 2), put(X * 3)]\n"
        "def f(x, dt):\n  np.add(bs[0], bs[1], out=bs[2])\n  bs.insert(0, bs.pop())\n"
        "state = lambda: [np.asarray(b) for b in bs]"
    ),
    "toggle": "on = False\ndef f(x, dt):\n  global on; on = not on\n  return x if on else -x",
    "made on first use": (
        "a = Box(total=None)\ndef f(x, dt):\n  if a.total is None: a.total = put(X * 0)\n"
        "  a.total += x\nstate = lambda: [np.asarray(a.total)]"
    ),
    "iterator": "c = itertools.count()\ndef f(x, dt): return x * next(c)",
    "generator": "g = (k * k for k in range(99))\ndef f(x, dt): return x * next(g)",
    "random": "r = random.Random(1)\ndef f(x, dt): return x * r.randrange(1000)",
    "global random": "random.seed(1)\ndef f(x, dt): return x * random.random()",
    "numpy random": "r = np.random.default_rng(1)\nf = lambda x, dt: x + r.integers(99, size=12)",
    "global numpy random": "np.random.seed(1)\ndef f(x, dt): return x * np.random.randint(99)",
}


def program(text, fuse, put):
    names = {**globals(), "fuse": fuse, "put": put, "state": lambda: None}
    names |= {each.__name__: each for each in (Counter, OrderedDict, defaultdict, deque)}
    names |= {each.__name__: each for each in (functools, itertools, random, os)}
    names |= {each.__name__: each for each in (ModuleType, SimpleNamespace, namedtuple)}
    exec(PRELUDE + text, names)
    return names, fuse(names["f"])


def plain(value):
    """Comparable, and with the types, so that a stand-in cannot pass for a number."""
    if type(value) in (list, tuple):
        return list(map(plain, value))
    if type(value) is dict:
        return plain(list(value.items()))
    if isinstance(value, lw.Array | np.ndarray | np.generic):
        return value.dtype, repr(np.asarray(value).tolist())
    return type(value), value


@pytest.mark.parametrize(("setup", "change"), READS.values(), ids=READS)
def test_it_follows_what_it_reads(setup, change, reference, monkeypatch):
    def results(fuse, put):
        names, f = program(setup, fuse, put)
        for names["n"] in (5, 6, 7):
            yield plain([f(X), f(X)])
            exec(change, names)
        yield plain(f(X))

    monkeypatch.setenv("FUSED_K", "")
    expected = list(results(lambda f: f, np.array))
    assert expected[0] != expected[1]
    assert list(results(lw.fuse, lw.to_device)) == expected


@pytest.mark.parametrize("move", [np.array, lw.to_device])
@pytest.mark.parametrize("text", WRITES.values(), ids=WRITES)
def test_it_makes_its_changes_at_every_call(text, move, reference):
    def results(fuse, put, move):
        names, f = program(text, fuse, put)
        for call in range(CALLS):
            yield plain([f(move(X + call // 3), 0.5), names["state"]()])

    assert list(results(lw.fuse, lw.to_device, move)) == list(
        results(lambda f: f, np.array, np.array)
    )


@dataclass
class Simulation:
    now: object
    next: object
    gain: float = 2
    time: float = 0.0
    log: list = field(default_factory=list)

    @lw.fuse
    def scaled(self, x):
        return x * self.gain + 1

    @lw.fuse
    def swap(self):
        print("recording")
        ops.add(self.now, 1, out=self.next)
        self.now, self.next = self.next, self.now

    @lw.fuse
    def advance(self, dt):
        self.time += dt
        self.now = self.now * 2 + int(self.time)
        if dt < 0:
            raise ValueError("backwards")
        return self.now


def simulation():
    return Simulation(lw.zeros(3, "i64"), lw.zeros(3, "i64"))


def test_a_method_follows_its_object(runtime):
    first, second = simulation(), simulation()
    assert first.scaled(X).tolist() == (X * 2 + 1).tolist()
    first.gain = 5
    assert first.scaled(X).tolist() == (X * 5 + 1).tolist()
    assert second.scaled(X).tolist() == (X * 2 + 1).tolist()


def test_a_swap_is_replayed(runtime, capsys):
    sim = simulation()
    for calls in range(1, 9):
        sim.swap()
        assert sim.now.numpy().tolist() == [calls] * 3
    assert capsys.readouterr().out == "recording\n" * 2


def test_changing_state_compiles_nothing_more(adapter):
    sim, x = simulation(), lw.to_device(X)
    total = lw.fuse(lambda x: x * sim.gain + sim.next.sum())
    expected = 0
    for call in range(1, 40):
        if call == 3:
            misses = adapter.stats().pipeline_misses
        sim.gain, sim.next = call + 2, lw.to_device(X + call)
        expected = expected * 2 + call
        assert total(x).numpy().tolist() == (X * (call + 2) + (X + call).sum()).tolist()
        assert sim.advance(1) is sim.now
        assert (type(sim.now), sim.now.numpy().tolist()) == (lw.Array, [expected] * 3)
    assert adapter.stats().pipeline_misses == misses


def test_a_graph_changes_nothing(reference):
    sim = simulation()
    now, after = sim.now, sim.next
    assert sim.swap.graph().fused == ["add"]
    assert sim.advance.graph(1.0).fused == ["multiply, add"]
    assert (sim.now is now, sim.next is after, sim.time) == (True, True, 0.0)
    sim.swap()
    assert (sim.now is after, after.numpy().tolist()) == (True, [1] * 3)


def test_what_was_done_before_an_exception_stays_done(reference):
    sim = simulation()
    with pytest.raises(ValueError, match="backwards"):
        sim.advance(-3.0)
    assert (type(sim.time), sim.time, sim.now.numpy().tolist()) == (float, -3.0, [-3] * 3)


def test_a_call_that_is_refused_changes_nothing(reference):
    def step(x):
        state.calls += 1
        state.last = x * 2
        x += 1

    state, x = SimpleNamespace(calls=0, last=None), np.broadcast_to(X, X.shape)
    with pytest.raises(lw.ArgumentError, match="read-only"):
        lw.fuse(step)(x)
    assert state == SimpleNamespace(calls=0, last=None)


def test_stored_arrays_are_numpys_where_they_would_have_been(reference):
    state = SimpleNamespace()
    step = lw.fuse(lambda x: vars(state).update(x=x, twice=x * 2, zeros=lw.zeros(2) + 1))
    for _ in range(CALLS):
        step(X)
        assert (state.x is X, type(state.twice), type(state.zeros)) == (True, np.ndarray, lw.Array)


def test_a_stand_in_that_cannot_be_replaced_acts_as_its_number(reference):
    later = []
    lw.fuse(lambda k: later.append(lambda: k))(3)
    k = later[0]()
    assert (k + 1, type(copy.copy(k)), ops.add(X, k).tolist()) == (4, int, (X + 3).tolist())
    assert lw.fuse(lambda x, j: x * (k * j))(X, 2).tolist() == (X * 6).tolist()


def test_a_clock_is_read_at_every_call(reference):
    now = lw.fuse(lambda x: x * 0 + time.perf_counter_ns())
    for _ in range(3):
        assert time.perf_counter_ns() <= now(X)[0] <= time.perf_counter_ns()


def test_a_file_is_read_at_every_call(reference, tmp_path):
    name = str(tmp_path / "weights.npy")
    weighted = lw.fuse(lambda x: x * np.load(name))
    for k in range(3):
        np.save(name, X + k)
        assert weighted(X).tolist() == (X * (X + k)).tolist()


K = 1


@lw.kernel(workgroup="lanes")
def add_k(x: "lw.InOut[lw.i64[n]]", lanes: "lw.Const[int]" = 64):  # noqa: F821
    for i in lw.grid(n):  # noqa: F821
        x[i] += K


@pytest.mark.parametrize("kernel", [add_k, lw.autotune(add_k, lanes=[32, 64])])
def test_it_follows_the_captures_of_a_decorated_kernel(kernel, reference, monkeypatch):
    x = lw.zeros(3, "i64")
    kernel(x.copy())
    fused = lw.fuse(lambda x: kernel(x))
    for k in (1, 10, 10, 1):
        monkeypatch.setitem(globals(), "K", k)
        fused(x)
    assert x.numpy().tolist() == [22] * 3


def test_a_kernel_sees_a_capture_as_it_is_at_its_launch(reference, monkeypatch):
    def both(x):
        global K
        for K in (10, 1):  # noqa: B007
            add_k(x)

    monkeypatch.setitem(globals(), "K", 1)
    x, fused = lw.zeros(3, "i64"), lw.fuse(both)
    fused(x)
    fused(x)
    assert x.numpy().tolist() == [22] * 3


class Mode(Enum):
    DOUBLE = 2


@dataclass(frozen=True)
class Settings:
    shift: int


class Model:
    def __init__(self):
        self.layers, self.mode = [np.arange(12), lw.to_device(X)], Mode.DOUBLE
        self.random, self.calls, self.logger = random.Random(), 0, logging.getLogger(__name__)

    @property
    def factor(self):
        return self.mode.value

    @lw.fuse
    def forward(self, x, settings):
        print("recording")
        for layer in self.layers:
            x = np.maximum(x * layer, 0) + self.factor
        return x >> settings.shift


def test_state_that_it_does_not_use_causes_no_recording(reference, capsys):
    model = Model()
    expected = (np.maximum((np.maximum(X * np.arange(12), 0) + 2) * X, 0) + 2) >> 1
    for _ in range(CALLS):
        model.calls += model.random.random()
        assert model.forward(X, Settings(1)).numpy().tolist() == expected.tolist()
    assert capsys.readouterr().out == "recording\n"


def test_it_goes_back_to_replaying_once_its_state_settles(reference, capsys):
    model = Model()
    for shift in range(CALLS):
        model.layers[0][0] = shift
        model.forward(X, Settings(1))
    for _ in range(40):
        capsys.readouterr()
        model.forward(X, Settings(1))
    assert capsys.readouterr().out == ""


def test_arguments_that_are_equal_may_still_differ(reference):
    @dataclass(unsafe_hash=True)
    class Named:
        name: str
        k: int = field(compare=False, repr=False)

    fused = lw.fuse(lambda x, named: x * named.k)
    assert [fused(X, Named("a", k))[0] for k in (1, 2)] == [-4, -8]


def test_a_profiler_keeps_running(reference):
    with cProfile.Profile() as profile:
        lw.fuse(lambda x: x + 1)(X)
        time.get_clock_info("time")
    assert any("get_clock_info" in str(entry.code) for entry in profile.getstats())
    assert sys.getprofile() is None


def bump(x):
    x += 1


def test_a_write_to_a_copy_is_refused(reference):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": [1, 2], "b": [0.5, 1.5]})
    with pytest.raises(lw.ArgumentError, match="`x` is written, but this DataFrame gives no"):
        lw.fuse(bump)(frame)
    assert lw.fuse(lambda x: x + 1)(frame).tolist() == [[2, 1.5], [3, 2.5]]


def test_a_write_to_a_captured_numpy_array_is_refused(reference):
    w = X.copy()
    with pytest.raises(lw.ArgumentError, match="make it an argument"):
        lw.fuse(lambda x: np.add(w, x, out=w))(X)
    with pytest.raises(lw.ArgumentError, match="`x` is written, and overlaps"):
        lw.fuse(lambda x: np.add(x, 1, out=x) + w)(w)
    assert w.tolist() == X.tolist()


def test_a_write_to_a_view_arrives(reference):
    data = bytearray(b"\1\2")
    lw.fuse(bump)(data)
    assert data == b"\2\3"


def test_arrays_beyond_one_binding_are_written_only_if_the_function_writes(runtime, monkeypatch):
    monkeypatch.setattr(runtime, "target", replace(runtime.target, max_binding_bytes=4096))
    a = np.arange(3000) ** 2
    assert lw.fuse(lambda x, y: x - y)(a[1:], a[:-1]).tolist() == np.diff(a).tolist()
    lw.fuse(bump)(a)
    a.flags.writeable = False
    assert lw.fuse(lambda x: x * 2)(a).tolist() == [2 * (k * k + 1) for k in range(3000)]
    with pytest.raises(lw.ArgumentError, match="read-only"):
        lw.fuse(bump)(a)
