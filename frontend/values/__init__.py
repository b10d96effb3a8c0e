"""What an expression can stand for, and the rules that give it a type.

`kinds` lists the values. `literals` computes exactly on those with no type yet; `conversions` and
`signs` give them one, and `arithmetic` applies ops. `variables` tracks locals, whose values lie in
`cells`, one for each of their `widths`. `declarations` describes a `def`, and `host` a kernel's
arguments. Nothing here walks a syntax tree.
"""
