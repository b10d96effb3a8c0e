"""From text to IR.

`syntax` parses, `values` says what expressions can stand for, and `check` walks the tree and builds
the IR. `program` is the way in for a file and its imports, and `embedded` for a decorated `def`.
`limits` bounds the size of a source. `library` holds the `.lw` files that programs can import.
"""
