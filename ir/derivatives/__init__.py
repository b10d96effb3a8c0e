"""Forward and reverse mode, as transformations of the frontend's IR.

`requests` says what a derivative takes and gives. `functions` and `kernels` make it:

1. `normalise` turns the IR into the *form* of `form`: scalars, with no calls, jumps or variables.
2. `activity` finds what depends on the chosen inputs. Nothing else gets a derivative.
3. `forward` or `reverse` applies the `rules`.
4. `liveness` drops what nothing needs, `first_writes` saves loads, and `emission` gives IR again.

Reverse mode runs code again rather than recording it. These are its parts:

- `own_elements`, `edges` and `host_scalars` prepare a kernel.
- A loop has `checkpoints`. Only memory that a lane cannot copy has `tapes`, sized by `limits`
  and `while_loops`.
- A parallel loop has a `lane_plan`, from what `indices` can prove.
- `scatter` decides how lanes add up their slopes. A `gather` takes `slices` of a lane's code, and
  the `inverses` of its indices in plain `counters`. `guards` speeds up those loops.
"""
