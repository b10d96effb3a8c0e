"""Launch graphs: what `lw.fuse` records, fuses and replays.

    Python ─ recording ─▶ calls ─ staging ─▶ launches ─ fusion ─▶ groups ─ planning ─▶ steps

A recording holds the calls that the user's function made, and serves every size. Staging makes
those calls for one set of sizes on a device that only takes notes. Fused programs are cached by
their structure, so new sizes and scalars compile nothing.

`fused` handles each call. `history` looks for a recording whose `snapshot` still holds, which means
that nothing the function can reach in Python has changed. Failing that, `tracing` runs the function
on the stand-ins of `tracers`, and `keeping` replaces any that it stored with real values. Either
way, `graph_cache` supplies the `graph`, and `running` runs it.

`fusion` sorts a graph's launches into `groups`, using the `footprints` of their programs and their
`view_uses`. `planning` makes one launch of each group, `assembly` builds its kernel, and `drawing`
shows the result.

A snapshot watches `places`, which it finds from the `mentions` in each function's code;
`purity` says what need not be watched.
"""
