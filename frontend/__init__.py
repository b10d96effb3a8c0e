"""From text to IR.

`syntax` parses, `values` says what expressions can stand for, and `check` walks the tree and builds
the IR. `program` is the way in for a file and its imports, and `embedded` for a decorated `def`.
`prebuilt` stands in for both where the text is IR. `library` holds the `.lw` files that programs
can import. `glossary` describes the built-in names.
"""
