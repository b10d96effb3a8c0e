"""Forward and reverse mode, as transformations of the frontend's IR.

`requests` says what a derivative takes and gives. `functions` and `kernels` make it:

1. `normalise` turns the IR into the *form* of `form`: scalars, with no calls, jumps or variables.
2. `activity` finds what depends on the chosen inputs. Nothing else gets a derivative.
3. `forward` or `reverse` applies the `rules`.
4. `liveness` drops what nothing needs, `first_writes` saves loads, and `emission` gives IR again.

Reverse mode runs code again rather than recording it. A loop has `checkpoints`, and only memory
that a lane cannot copy has `tapes`, whose sizes come from `limits`.
`own_elements` makes that rare. `host_scalars` leaves it no
work on the host. For each parallel loop it makes a `lane_plan`, from what `indices` can prove.
Then `scatter` decides how the lanes add up their slopes. A `gather` takes `slices` of the lane's
code, and the `inverses` of its indices in plain `counters`. `guards` speeds up its loops.
"""
