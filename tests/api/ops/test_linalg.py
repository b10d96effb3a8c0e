"""The factorisations, judged by their residuals on hard matrices; and how they fail."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise import ops
from lanewise.ir.interpreter.checker import Checker
from lanewise.ir.target import WEBGPU
from lanewise.ops import linalg
from lanewise.ops.linalg.reflectors import BIDIAGONAL, reduce
from lanewise.runtime.reference import ReferenceDevice
from support.matrices import (
    adjoint,
    assert_small,
    check_eig,
    check_eigh,
    check_qr,
    check_solve,
    check_svd,
    hard,
    normal,
    on_device,
    wide,
)
from support.numpy_calls import ARRAYS, check

TEXT = Path(__file__).with_name("linear_calls.txt").read_text("utf-8")
LINES = [line for line in TEXT.splitlines() if line and line[0] != "#"]


@pytest.fixture(autouse=True)
def chromium_accepts_what_ran():
    """Replaces the fixture that would lower each of hundreds of programs."""


@pytest.mark.parametrize("line", LINES, ids=lambda line: re.sub(r"\W+", "-", line[:40]))
def test_each_line(line, reference):
    code, _, waits = line.partition("  # ")
    check(code, waits=bool(waits))


def test_every_function_has_a_line():
    for package in (linalg, ops.fft):
        prefix = package.__name__.replace("lanewise.ops", "np")
        missing = {name for name in package.__all__ if f"{prefix}.{name}(" not in TEXT}
        shared = {name for name in missing if getattr(package, name) is getattr(ops, name, None)}
        assert missing - shared <= {"LinAlgError", "eig", "eigvals"}


def check_cholesky(a):
    a = (wide(a) @ adjoint(a) + np.eye(a.shape[-1])).astype(a.dtype)
    lower = on_device(linalg.cholesky, a + np.triu(np.full_like(a, np.nan), 1))
    assert not np.triu(lower, 1).any()
    assert_small(wide(lower) @ adjoint(lower) - a, a, a.dtype)


def regular(dtype, n, _):
    """Those of the hard matrices that are not singular."""
    return hard(dtype, n, n)[[2, 3, 4, 5, 6, 7, 8, 11, 12, 16]]


def plain(dtype, m, n):
    return normal(dtype, 2, m, n)


# Each size takes other kernels, and each dtype meets some of them.
@pytest.mark.spread
@pytest.mark.parametrize(
    ("judge", "make", "dtype", "m", "n"),
    [
        (check_solve, regular, "c8", 5, 5),
        (check_solve, regular, "f4", 70, 70),
        (check_solve, plain, "f4", 290, 290),
        (check_cholesky, plain, "f8", 3, 3),
        (check_cholesky, plain, "c8", 70, 70),
        (check_qr, hard, "c8", 9, 20),
        (check_qr, hard, "f4", 67, 45),
        (check_qr, plain, "f4", 9001, 3),
        (check_eigh, hard, "f8", 3, 3),
        (check_eigh, hard, "f4", 45, 45),
        (check_svd, hard, "c8", 9, 20),
        (check_svd, hard, "f4", 67, 45),
        (check_eig, hard, "f4", 13, 13),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_residuals(judge, make, dtype, m, n, adapter):
    judge(make(dtype, m, n))


@pytest.mark.parametrize(
    ("judge", "dtype", "n"),
    [(check_solve, "f8", 66), (check_cholesky, "c16", 35), (check_qr, "c16", 7), (check_svd, "c16", 7), (check_eig, "c16", 7)],
    ids=lambda value: getattr(value, "__name__", value),
)  # fmt: skip
def test_no_lanes_race(judge, dtype, n):
    with ReferenceDevice(Checker):
        judge(normal(dtype, n, n))


def test_no_lanes_race_to_the_bidiagonal_form():
    a = normal("f4", 1, 11, 11)
    with ReferenceDevice(Checker):
        reduce(x := lw.to_device(a), BIDIAGONAL)
    bands = np.triu(np.tril(x.numpy(), 1))
    np.testing.assert_allclose(np.linalg.svdvals(bands), np.linalg.svdvals(a), atol=1e-5)


def test_the_kernels_fit_the_least_device():
    least = ReferenceDevice()
    limits = {"max_workgroup_lanes": 256, "max_shared_bytes": 16384, "max_storage_buffers": 8}
    least.target = replace(least.target, **limits)
    with least:
        check_eigh(normal("c16", 33, 33))
        check_cholesky(normal("c16", 33, 33))
        check_eigh(normal("f8", 17, 17))
        check_solve(normal("c8", 33, 33))
        check_cholesky(normal("c8", 33, 33))


def test_the_shaders_fit_the_least_device_with_their_status_buffer(monkeypatch):
    least, programs = ReferenceDevice(), set()
    least.target, launch = WEBGPU, least.launch
    monkeypatch.setattr(least, "launch", lambda *args: programs.add(args[0]) or launch(*args))
    with least:
        check_svd(normal("f4", 33, 33))
    entries = [entry for program in programs for entry in program.shader(WEBGPU).entries]
    assert max(len(entry.bindings) for entry in entries) <= 8


def test_a_full_svd_completes_its_vectors(reference):
    check_svd(hard("f8", 2, 5), full_matrices=True)


def test_eigenvalues_that_need_balancing_or_reordering(reference):
    roots = np.array([1, 1e-4, 1e-8, 1e-12])
    companion = np.eye(4, k=-1)
    companion[0] = -np.poly(roots)[1:]
    np.testing.assert_allclose(np.sort(linalg.eigvals(companion))[::-1], roots, 1e-9)
    order = [3, 0, 7, 5, 1, 6, 2, 4]
    chain = (np.eye(8) * 2 + np.eye(8, k=-1))[order][:, order]
    assert linalg.eigvals(chain).tolist() == [2] * 8


def test_equal_rows_are_singular_across_panels(adapter):
    a = normal("f4", 2, 290, 290)
    a[0, 288] = a[0, 1]
    sign, logarithm = linalg.slogdet(a)
    expected = np.linalg.slogdet(a[1])
    assert sign.tolist() == [0, expected.sign]
    np.testing.assert_allclose(logarithm, [-np.inf, expected.logabsdet], 1e-5)


def spoiled(value):
    a = np.eye(3) * 3 + 1
    a[2, 1] = value
    return np.stack([np.eye(3), a])


@pytest.mark.parametrize(
    ("name", "a", "message"),
    [
        ("inv", np.stack([np.eye(2), [[1, 2], [2, 4]]]), "Singular"),
        ("cholesky", np.diag([1.0, -1.0]), "not positive definite"),
        ("cholesky", np.zeros((8, 8)), "not positive definite"),
        ("svd", spoiled(np.nan), "did not converge"),
        ("pinv", spoiled(np.nan), "did not converge"),
        ("eigvalsh", spoiled(np.nan), "did not converge"),
        ("eig", spoiled(np.inf), "infs or NaNs"),
        ("det", np.ones((2, 3)), "square"),
        ("qr", np.ones(3), "two axes"),
    ],
)
def test_what_numpy_refuses(name, a, message, reference):
    with pytest.raises(np.linalg.LinAlgError):
        getattr(np.linalg, name)(a)
    for _ in range(3):  # the third call is a replay
        with pytest.raises(linalg.LinAlgError, match=message):
            getattr(linalg, name)(lw.to_device(a))


@pytest.mark.parametrize(
    ("name", "value"), [("inv", np.nan), ("cholesky", np.nan), ("svdvals", np.inf)]
)
def test_nan_stays_in_its_own_matrix(name, value, reference):
    with np.errstate(all="ignore"):
        expected = getattr(np.linalg, name)(spoiled(value))
    np.testing.assert_allclose(getattr(linalg, name)(spoiled(value)), expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.linalg.inv(np.eye(2, dtype='f2'))", "float16"),
        ("np.linalg.solve(m[:, :4], v)", "cannot match"),
        ("np.linalg.qr(m, 'raw')", "`mode`"),
        ("np.linalg.norm(c, 2)", "one axis or two"),
        ("np.linalg.norm(m, 3)", "no norm of order 3"),
        ("np.einsum('ij,jk', m, m)", "sizes 6 and 4"),
        ("np.einsum('ijk', m)", "do not fit"),
        ("np.einsum('ij->ii', m)", "twice"),
        ("np.einsum('...j->j', m)", "needs '...'"),
        ("np.tensordot(m, m, 1)", "do not match"),
        ("np.convolve(m, v)", "takes vectors"),
        ("np.fft.rfft(z)", "takes real numbers"),
        ("np.fft.fft(v, 0)", "at least one point"),
        ("np.fft.fft(v, norm='unit')", "`norm`"),
        ("np.fft.fftn(m, (2, 2), (0,))", "2 lengths"),
    ],
)
def test_bad_arguments(line, message, reference):
    with pytest.raises(lw.ArgumentError, match=message):
        eval(line, {"np": ops}, ARRAYS)


def test_a_fused_failure_is_raised_by_the_result(reference):
    step = lw.fuse(lambda a, b: linalg.solve(a, b) + 1)
    b = lw.to_device([2.0, 8.0])
    assert step(lw.to_device(np.diag([2.0, 4.0])), b).tolist() == [2, 3]
    with pytest.raises(lw.KernelError, match="singular"):
        step(lw.to_device(np.ones((2, 2))), b).numpy()


def test_a_solve_downloads_only_its_flag_and_new_sizes_compile_nothing(adapter):
    linalg.inv(normal("f4", 70, 70))
    for n in (65, 99):
        a, before = lw.to_device(normal("f4", 3, n, n)), adapter.stats()
        linalg.inv(a)
        after = adapter.stats()
        assert (after.uploads, after.downloads) == (before.uploads, before.downloads + 1)
        assert after.pipeline_misses == before.pipeline_misses
