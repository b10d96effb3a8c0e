"""Arrays on a device, and the values that callers pass in.

`device_array` has `Array`: some memory and one of the `array_types`. `creation` makes empty ones,
and `operators` hands their arithmetic to `lanewise.ops`. `host_values` checks and converts data
from the host, with `columns` for tables and `records` for structs. `recorder` is the hook by which
`lw.fuse` intercepts calls.
"""

from lanewise.array.device_array import to_device

# Pickles of arrays name it by this path, which does not change.
to_device.__module__ = __name__
__all__ = ["to_device"]
