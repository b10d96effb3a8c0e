"""Forward and reverse mode, as transformations of the frontend's IR.

`functions.py` and `kernels.py` are the ways in. Both take the same steps:

1. `normalise` turns the IR into the *form* of `form.py`: scalars only, no calls, jumps or variables.
2. `activity` finds what depends on the chosen inputs. Nothing else gets a derivative.
3. `forward` or `reverse` applies the `rules`. Reverse mode runs loops again rather than taping
   them, with `checkpoints`, and with `tapes` only for memory that a lane cannot copy.
4. `scatter` decides how the lanes add up their parts of a gradient: by owning an element
   (`indices`), by a `gather`, with atomics, or with `wide_sums`.
5. `liveness` drops what nobody needs, and `emission` gives IR again.
"""
