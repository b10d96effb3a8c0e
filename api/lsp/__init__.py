"""`lanewise lsp`, a language server for `.lw` and `.lwir` files.

A `document` is one version of a file, checked as far as its errors allow. `names` finds what stands
at a position and where it is defined, `hovers` describes it, and `completions` says what could
stand there. They work in spans and plain text; only `server` knows the protocol.
"""
