from lanewise.ops.linalg.reflectors import qr
from lanewise.ops.linalg.schur import eig, eigvals
from lanewise.ops.linalg.spectra import eigh, eigvalsh, svd, svdvals
from lanewise.ops.linalg.stacks import LinAlgError
from lanewise.ops.linalg.triangular import cholesky, det, inv, slogdet, solve
