"""The IR as text, which docs/ir.md describes.

`printer` writes it. To read it, `syntax` runs lark on `grammar.lark`, `members` builds each kernel
and function from the tree, `code` their instructions, and `terms` the types, numbers and sizes in
both. `spelling` has what the two directions must agree on.
"""
