"""From Python arguments to launches.

`callables` is the base of `kernels` and `ufuncs`. A first call goes the long way: `interface` binds
the arguments, `shapes` solves the sizes, and `execution` moves data and launches, in `chunks` if it
must. With device arrays it does so on the recording device of `staging`; `placement` and `replay`
then make the launches, and `plans` keeps them for the next call. `trees` walks nested arguments,
`recipes` is what pickles hold, and `signatures` and `words` let Python see the language.
`library_exports` picks a module's functions for a WGSL library. `rehearsal` checks a kernel's steps
before any is launched.

`view_binding` decides how a call's views reach its kernel, with `view_copies` for those that cannot
be bound as they are. `view_elements` prepares those of an element-wise call, and `moving_views`
lets one plan serve any offsets.
"""
