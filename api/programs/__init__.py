"""One specialised kernel, compiled; and the kernels that Lanewise writes itself.

`driver` takes a kernel to its shader, through the disk cache. `elementwise` wraps a function in a
kernel, `deferred` works out extents on the device, and `setups` moves host code there for browsers.
`user_passes` runs a user's own passes, and `library` takes plain functions to a WGSL library.
`strided` rewrites a kernel to take views.
"""
