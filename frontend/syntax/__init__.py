"""From text to a syntax tree.

`parser` runs lark on `grammar.lark`, with `tree_builder` making the nodes of `tree`.
`syntax_errors` explains failures.
"""
