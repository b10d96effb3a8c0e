"""Gradients of Python functions over kernels, `ops` and arrays.

The function runs as it is, while a `tape` listens on the hook that `lw.fuse` uses. The tape notes
each call that has one of the `rules`, and looks inside any other. A kernel's rule is the compiler's
own `vjp`, in `compiled`. Those of `ops` are in `arrays` and `linear_algebra`, and are themselves
calls of `ops`, so that another tape or a fused function can record them in turn.

`slopes` adds up the gradient of each memory, whichever views it came through. `functions` runs it
all for `lw.grad`, and `supplied` has the derivatives that a user gives.
"""
