"""Calling kernels and functions: what is accepted, what comes back, and what is refused."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
from support.numbers import assert_same
from support.programs import build

SOURCE = '''
    LIMIT = 2**40

    def mix(a: i64, b: i64 = 10) -> i64:
        """Ten of one and one of the other."""
        return a * 10 + b

    def split(a: u32) -> tuple[u16, tuple[bool, f32]]:
        return u16(a), (a > 5, f32(a) / 2)

    @kernel
    def reverse(x: i64[n], out: Out[i64[n]]):
        for i in grid(n):
            out[i] = x[n - 1 - i]

    @kernel
    def both(x: f32[n], evens: Out[f32[n]], total: InOut[f32[n]], odds: Out[f32[m]], by: f32 = 2):
        for i in grid(n):
            total[i] += x[i] * by
            if i % 2 == 0:
                evens[i] = x[i]
            elif i < m:
                odds[i] = x[i]

    @kernel
    def pick(x: i64[n], at: i32[m], out: Out[i64[m]]):
        for i in grid(m):
            out[i] = x[at[i]]
'''
m = build(SOURCE)
BASE = np.arange(24, dtype="i8").reshape(4, 6)
READ_ONLY = BASE.copy()
READ_ONLY.flags.writeable = False
LAYOUTS = {
    "strided": BASE[::2, ::-3],
    "fortran": np.asfortranarray(BASE),
    "byte-swapped": BASE.astype(">i8"),
    "read-only": READ_ONLY,
    "broadcast": np.broadcast_to(BASE[0], (3, 6)),
    "narrower": BASE.astype("u4"),
    "bool": BASE > 9,
    "empty": BASE[:, :0],
    "unaligned": np.frombuffer(b"x" + BASE.tobytes(), "i8", offset=1),
}


@pytest.mark.parametrize("place", [np.asarray, lw.to_device])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_input_layout(layout, place, device):
    x = LAYOUTS[layout]
    assert_same(m.mix(place(x), 3), x.astype("i8") * 10 + 3)


@pytest.mark.parametrize("layout", ["strided", "fortran", "byte-swapped", "empty"])
def test_any_output_layout(layout, device):
    out = copy.deepcopy(LAYOUTS[layout]) if layout != "strided" else BASE.copy()[::2, ::-3]
    assert m.mix(LAYOUTS[layout], 1, out=out) is out
    assert out.tolist() == (LAYOUTS[layout] * 10 + 1).tolist()


@pytest.mark.parametrize("place", [np.asarray, lw.to_device])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), ()),
        ((), ()),
        ((1,), (7,)),
        ((3, 1), (4,)),
        ((2, 1, 3, 1), (5, 1, 4)),
        ((2, 3, 4), (3, 4)),
        ((0, 1), (3,)),
        ((1, 1), (1,)),
    ],
)
def test_broadcasting(left, right, place, device):
    a, b = (np.arange(np.prod(shape), dtype="i8").reshape(shape) + 1 for shape in (left, right))
    assert_same(m.mix(place(a), place(b)), a * 10 + b)


def test_scalars_give_a_scalar_and_fill_an_output(device):
    assert repr(m.mix(4)) == "np.int64(50)"
    assert m.mix(b=1, a=np.uint8(2), out=np.zeros((2, 1), "i8")).tolist() == [[21], [21]]


def test_a_tuple_result(device):
    flags = np.zeros(2, bool)
    low, (big, half) = m.split([3, 2**16 + 8], out=(None, (flags, None)))
    assert big is flags
    assert (low.tolist(), big.tolist(), half.tolist()) == ([3, 8], [False, True], [1.5, 2**15 + 4])


@pytest.mark.parametrize("place", [np.array, lw.to_device])
def test_outputs_start_as_zeros_and_inouts_are_updated(place, device):
    total, evens = place(np.ones(4, "f4")), place(np.full(4, 9, "f4"))
    returned, odds = m.both([1, 2, 3, 4], evens, total, m=3)
    assert returned is evens and type(odds) is type(evens)
    assert [np.asarray(x).tolist() for x in (evens, total, odds)] == [
        [1, 0, 3, 0],
        [3, 5, 7, 9],
        [0, 2, 0],
    ]


@pytest.mark.parametrize("place", [np.array, lw.to_device])
def test_an_input_is_read_as_it_was_before_the_call(place, device):
    x = place(np.arange(1000))
    m.reverse(x, x)
    assert_same(x, np.arange(1000)[::-1])


def test_device_arrays_chain_without_waiting(adapter):
    x = lw.to_device(np.arange(6).reshape(2, 3))
    m.mix(x).numpy()
    before = adapter.stats()
    y = m.mix(m.mix(x))
    assert adapter.stats().submissions == before.submissions
    assert isinstance(y, lw.Array)
    assert (y.shape, y.dtype, y.ndim, y.size, y.nbytes, len(y)) == ((2, 3), np.int64, 2, 6, 48, 2)
    assert_same(y.numpy(), np.arange(6).reshape(2, 3) * 100 + 110)


def test_a_fault_on_device_arrays_is_raised_once_by_the_next_wait(device):
    picked = m.pick(lw.to_device([5, 6]), [1, 2])
    later = m.reverse(picked)
    with pytest.raises(lw.BoundsError, match=r"index 2 .* `x` with shape \(2,\)"):
        later.numpy()
    assert later.numpy().tolist() == [0, 6]


def test_an_earlier_fault_is_raised_before_a_host_array_changes(device):
    m.pick(lw.to_device([5]), [1])
    total = np.ones(2, "f4")
    with pytest.raises(lw.BoundsError):
        m.both([1, 1], total=total, m=0)
    assert total.tolist() == [1, 1]


def test_a_fault_follows_its_result_and_spares_other_threads(device):
    x = lw.to_device([5])
    with ThreadPoolExecutor(1) as pool:
        picked = pool.submit(m.pick, x, [3]).result()
    assert m.pick([7], [0]) == 7
    with pytest.raises(lw.BoundsError, match="index 3"):
        m.reverse(picked).numpy()


def test_copies_of_a_device_array_are_independent(device):
    x = lw.to_device([1, 2])
    copies = copy.copy(x), pickle.loads(pickle.dumps(x))
    m.mix(x, out=x)
    assert [c.numpy().tolist() for c in (x, *copies)] == [[20, 30], [1, 2], [1, 2]]


def test_an_array_belongs_to_its_device(adapter):
    x = lw.to_device([1])
    with lw.device("reference"):
        with pytest.raises(lw.ArgumentError, match="runs on reference, but an argument is on"):
            m.mix(x)
        assert m.mix(lw.to_device(x)).numpy().tolist() == [20]


F4, I8 = np.ones(4, "f4"), np.ones(4, "i8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: m.mix(), "`a` is missing in the call of `mix(a: i64, b: i64) -> i64`"),
        (lambda: m.mix(1, 2, 3), "takes 2 arguments, and 3 were given"),
        (lambda: m.mix(1, a=2), "`a` of `mix` is given twice"),
        (lambda: m.mix(1, outt=I8), "no parameter `outt`; did you mean `out`?"),
        (
            lambda: m.mix(np.ones(2, "u8")),
            "must be i64, and uint64 does not convert to that safely",
        ),
        (lambda: m.mix(lw.to_device(F4)), "must be i64, and float32 does not convert"),
        (lambda: m.mix(2**63), "holds -9223372036854775808 to 9223372036854775807, not 92233"),
        (lambda: m.mix([-1, 2**63]), "not 9223372036854775808"),
        (lambda: m.mix([1, 2.5]), "must be i64, and 2.5 is not one"),
        (lambda: m.mix("1"), "must be a number or an array, not str"),
        (lambda: m.mix(None), "must be a number or an array, not NoneType"),
        (lambda: m.mix([[1], [1, 2]]), "is not a regular array"),
        (lambda: m.mix(np.ma.array([1], mask=[1])), "its mask would be lost"),
        (lambda: m.mix([1, 2], [1, 2, 3]), "do not broadcast: `a` (2,), `b` (3,)"),
        (lambda: m.mix(I8, out=I8[:1]), "do not broadcast"),
        (lambda: m.mix(1, out=np.ones(2, "i4")), "must be exactly i64, not int32"),
        (lambda: m.mix(1, out=[0]), "must be a numpy array or an lw.Array, not list"),
        (lambda: m.mix(1, out=READ_ONLY), "the array is read-only"),
        (
            lambda: m.mix(1, out=np.lib.stride_tricks.sliding_window_view(I8, 2, writeable=True)),
            "share memory",
        ),
        (lambda: m.mix([np.ma.array([1], mask=[1])]), "its mask would be lost"),
        (lambda: m.split(1, out=I8), "must be a tuple of 2 values"),
        (lambda: m.reverse(BASE), "must have 1 axis, but it has shape (4, 6)"),
        (
            lambda: m.reverse(I8, I8[:3]),
            "must have shape (4,), since n = 4 from `x`, but it has shape (3,)",
        ),
        (lambda: m.reverse(I8, n=5), "must have shape (5,), since n = 5"),
        (lambda: m.both(F4, total=F4), "fixes `m`; pass it, as in m=100"),
        (lambda: m.both(F4, total=F4, m=-1), "`m` is -1"),
        (lambda: m.both(F4, total=F4, odds=F4[3:]), "are both written, so they must not overlap"),
        (lambda: m.both(F4, total=F4, m=1, by=1e39), "too large for f32"),
        (lambda: m.both(F4, total=F4, m=1, by=F4), "must be one f32, not an array"),
        (lambda: m.both(np.ones(4), total=F4, m=1), "float64 does not convert to that safely"),
        (lambda: lw.to_device(np.ones(2, "U1")), "cannot hold str32"),
        (
            lambda: lw.compile("", int64="yes"),
            "int64 must be 'emulate' or 'native' or 'auto', not 'yes'",
        ),
        (lambda: lw.compile("", optimise=False), "did you mean `optimize`?"),
        (lambda: m.mix.ir("expnad"), "did you mean `expand`?"),
    ],
)
def test_a_wrong_call_is_explained_and_changes_nothing(call, message):
    with pytest.raises(lw.ArgumentError) as caught:
        call()
    assert message in str(caught.value)
    assert isinstance(caught.value, TypeError) and isinstance(caught.value, ValueError)
    assert (F4 == 1).all() and (I8 == 1).all()


def test_a_module_lists_its_members():
    assert dir(m) == ["LIMIT", "both", "mix", "pick", "reverse", "split"]
    assert m["LIMIT"] == 2**40 and m.mix.__doc__ == "Ten of one and one of the other."
    assert repr(m.reverse) == "<lanewise.Kernel reverse(x: i64[n], out: Out[i64[n]])>"
    with pytest.raises(AttributeError, match="did you mean `reverse`"):
        _ = m.revrse


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot read .*nothing\.lw") as caught:
        lw.load(tmp_path / "nothing.lw")
    assert isinstance(caught.value, lw.LanewiseError)
