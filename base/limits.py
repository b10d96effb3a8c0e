"""Limits on source and IR, far above real use. They keep refusals quick and stacks shallow."""

SOURCE_BYTES = 1_000_000
STATEMENT_TOKENS = 50_000
NESTING = 64
"""The deepest nesting of brackets, of operators, or of blocks."""
CALL_NESTING = 100
"""The deepest nesting of calls and blocks, counted together."""
CONSTANT_BITS = 4096
TUPLE_ITEMS = 256
SPECIALISATIONS = 1000
UNROLLED_TRIPS = 8192
"""The most trips that the `unroll` loops of one function may make in all."""
UNROLLED_CHARACTERS = 1_000_000
INLINED_OPERATIONS = 500_000
"""Drivers inline every call, so a short program can be enormous to them."""
LOCAL_BYTES = 8192
"""WGSL's limit on a function's or a lane's own memory."""
ERRORS = 50
