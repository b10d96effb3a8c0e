"""What an expression can stand for, and the rules that give it a type.

`kinds` lists the values. `literals` computes exactly on numbers that have no type yet,
`conversions` gives values their types, and `arithmetic` applies ops, with `signs` for an `int` that
meets an unsigned type. `variables` tracks locals, whose values lie in `cells`, one for each of
their `widths`. `aggregates` takes vectors and matrices apart, and `places` does so in memory.
`declarations` describes a `def`. The walk over the syntax tree is in `check`.
"""
