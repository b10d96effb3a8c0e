"""Devices: their memory, their pipelines and their queues."""
