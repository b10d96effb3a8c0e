"""Passes that decide what each lane does.

`dispatch` makes the entry points. Where `streams` finds arrays that a loop touches only at its own
index, `vectorise` gives a lane several indices. `widen` then merges other neighbouring accesses.
`combine` gathers atomics before they reach memory, and `scans` keeps in shared memory what every
lane reads. `coverage` finds the arrays that need no clearing.
"""
