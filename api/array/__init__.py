# Stored pickles name `lanewise.array.to_device`.
from lanewise.array.device_array import to_device

__all__ = ["to_device"]
