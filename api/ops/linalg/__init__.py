"""Linear algebra on stacks of matrices, as in `numpy.linalg` and the array API standard.

`stacks` has what the rest share. `triangular` has LU and Cholesky, whose common steps are in
`panels.lw`. `reflectors` has QR and the reductions on which `spectra` (Hermitian and singular
values) and `schur` (any eigenvalues) build. `norms`, `least_squares` and `products` are
composed from those.
"""

from lanewise.ops.contractions import tensordot, vecdot
from lanewise.ops.linalg.least_squares import lstsq, matrix_rank, pinv
from lanewise.ops.linalg.norms import cond, matrix_norm, norm, vector_norm
from lanewise.ops.linalg.products import (
    cross,
    diagonal,
    matrix_power,
    multi_dot,
    outer,
    tensorinv,
    tensorsolve,
    trace,
)
from lanewise.ops.linalg.reflectors import qr
from lanewise.ops.linalg.schur import eig, eigvals
from lanewise.ops.linalg.spectra import eigh, eigvalsh, svd, svdvals
from lanewise.ops.linalg.stacks import LinAlgError
from lanewise.ops.linalg.triangular import cholesky, det, inv, slogdet, solve
from lanewise.ops.products import matmul
from lanewise.ops.views import matrix_transpose

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
    "vecdot",
    "vector_norm",
]
