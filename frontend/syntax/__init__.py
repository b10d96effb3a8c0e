"""From a file to a syntax tree.

`reading` gives the text. `parser` runs lark on `grammar.lark`, with `indentation` between its lexer
and its parser, and `tree_builder` making the nodes of `tree`. `syntax_errors` explains failures.
"""
