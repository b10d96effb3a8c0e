"""Devices: their memory, their pipelines and their queues.

`device` is what every device offers, and `registry` finds and chooses them. There are two kinds:
the `reference`, which interprets, and those in `gpu`, which reach wgpu through `bindings` and must
pass the `probe`. `faults` ties each fault to its call. `waiting` and `interrupts` keep waits safe
to stop.
"""
