"""Writes WGSL that reads as if it were written by hand.

`writer` puts together the `declarations` and the `functions`. In a function, `schedule` decides
which values get a name, `names` picks it, `expressions` and `spelling` write the rest, and
`wrapping` breaks long lines. `library` writes functions alone, for someone else's shader, with
`library_names` and `library_header`.
"""
