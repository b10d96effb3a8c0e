"""Launch graphs: what `lw.fuse` records, fuses and replays.

    Python ─ recording ─▶ calls ─ staging ─▶ launches ─ fusion ─▶ groups ─ planning ─▶ steps

A recording holds the calls that the user's function made, and serves every size. Staging makes
those calls for one set of sizes on a device that only takes notes. Fused programs are cached by
their structure, so new sizes and scalars compile nothing.
"""
