"""The intermediate representation, and everything that needs nothing but it.

`types` and `nodes` define it, with `dims` for sizes. `ops` is the table of instructions; its rows
are made of `signatures`, `numerics` and `intervals`. IR is made by a `builder`, which applies
`folding`, and changed by a `rewriter`. `effects` and `callgraph` answer questions about it,
`verifier` checks it, `printer` shows it, and `validate` holds it against a `target`. `reports` and
`reciprocals` are what a running kernel and the host must agree on.
"""
