"""The devices that tests run on."""

import os
from pathlib import Path

import pytest

import lanewise as lw
from support.dawn import portable_device
from support.spirv import SpirvDevice, in_spirv
from support.stages import CAPABLE, StagedDevice

IN_CI = os.environ.get("CI") == "true"
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
if SWIFTSHADER.exists():
    os.environ.setdefault("VK_ADD_DRIVER_FILES", str(SWIFTSHADER))

ON_DAWN = os.environ.get("LANEWISE_ON_DAWN") == "1"
ADAPTERS = [portable_device()] if ON_DAWN else lw.devices()[:-1]
ROUTES = {adapter: [] if ON_DAWN else in_spirv(adapter) for adapter in ADAPTERS}
IN_SPIRV = [route for routes in ROUTES.values() for route in routes]
REFERENCE = lw.device("reference")
LOWERED = StagedDevice(every_stage=False)
SHORT_PATHS = StagedDevice(every_stage=False, lowers_for=CAPABLE)
EVERY_STAGE = StagedDevice(every_stage=True)


def label(device):
    name = device.name.split()[0].lower()
    name = name if name == device.backend else f"{name}-{device.backend}"
    return f"{name}-{device.route}" if isinstance(device, SpirvDevice) else name


def int64_modes(device):
    return ["emulate", "native"] if device.target.int64 and device is not REFERENCE else ["emulate"]


def missing(reason):
    """Skips a test that this machine cannot run. CI must be able to run them all."""
    (pytest.fail if IN_CI else pytest.skip)(reason)
