"""A device on a wgpu adapter.

`adapters` finds them, and `vetting` probes each. A `gpu_device` keeps all that it has opened in a
`session`: a `pool` of buffers, a `queue` of commands, the `status` buffer for faults, `transfers`,
a `stopwatch` and the pipelines, which `prefetch` compiles early. `launches`, `sequences` and
`steps` are the prepared work that a call puts on the queue, and `watchdog` cuts it short.
"""
