"""Launch graphs: what `lw.fuse` records, fuses and replays.

    Python ─ recording ─▶ calls ─ staging ─▶ launches ─ fusion ─▶ groups ─ planning ─▶ steps

A recording holds the calls that the user's function made, and serves every size. Staging makes
those calls for one set of sizes on a device that only takes notes. Fused programs are cached by
their structure, so new sizes and scalars compile nothing.

`fused.py` decides each call. `history.py` finds a recording whose snapshot still holds, which means
that nothing the function can reach in Python has changed. Failing that, `tracing.py` runs the
function on stand-ins, and `keeping.py` makes real those that it stored. Either way `graph_cache.py`
has the graph, and `running.py` runs it.

A `graph` asks `fusion` for `groups`, by the `footprints` of their programs. `planning` makes a
launch of each, whose kernel `assembly` builds, and `drawing` shows them. A `snapshot` is made of
`places`, found through the `mentions` in each function's code; `purity` says what needs no watch.
"""
