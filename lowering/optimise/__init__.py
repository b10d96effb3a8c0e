"""Passes that keep a kernel's meaning and its level, and make it cheaper.

`promote`, `propagate`, `inline`, `unroll` and `scalarise` bring values into view. `simplify` and
`prove` use what can then be seen, `constants` and `reciprocals` remove divisions, `contract` and
`hoist` save arithmetic, `strides` saves loads, `sentinels` saves tests, and `prune` clears up.
"""
