"""The runtime's bindings on bare Vulkan 1.1, as in the program of someone who loads our SPIR-V.

wgpu has naga rewrite each module, which drops decorations and adds guards, so only this shows what
the bytes themselves do. It turns on just the features that the manual lists, and so no robust buffer
access. Every submission is waited for.
"""

import ctypes
import struct
import weakref
from functools import cache

from lanewise.emit.shader import PARAMS_BINDING
from lanewise.runtime.bindings import webgpu

VULKAN_1_1 = 1 << 22 | 1 << 12
COMPUTE_QUEUE, COMPUTE_STAGE, COMPUTE_BIND_POINT, ALL_COMMANDS, HOST = 2, 0x20, 1, 0x10000, 0x4000
READ_AND_WRITE = 0x8000 | 0x10000
STORAGE_BUFFER, DYNAMIC_UNIFORM_BUFFER = 7, 8
DEVICE_LOCAL, HOST_COHERENT = 0b1, 0b110
EVERY_USAGE = 0x1 | 0x2 | 0x10 | 0x20 | 0x100  # both ends of a copy, uniform, storage, indirect
SHADER_FLOAT64, SHADER_INT64, CORE_FEATURES = 39, 40, 55
# By the target's field: the extension, its struct of features, and the ones to turn on.
EXTENSIONS = {
    "f16": ("VK_KHR_shader_float16_int8", 1000082000, (1, 0)),
    "int64_atomics": ("VK_KHR_shader_atomic_int64", 1000180000, (1, 1)),
    "f32_atomics": ("VK_EXT_shader_atomic_float", 1000260000, (1, 1, *[0] * 10)),
}
# The `sType` of each struct.
APPLICATION, INSTANCE, QUEUE, DEVICE, SUBMIT, MEMORY, BUFFER, MODULE, STAGE = (
    0,
    1,
    2,
    3,
    4,
    5,
    12,
    16,
    18,
)
PIPELINE, PIPELINE_LAYOUT, SET_LAYOUT, SET_POOL, SET, WRITE_SET = 29, 30, 32, 33, 34, 35
COMMAND_POOL, COMMAND_BUFFER, BEGIN, BARRIER = 39, 40, 42, 46


def c_struct(fields, *values):
    """A struct with C's alignment. A `P` field takes a number, bytes or another struct."""
    held = [ctypes.create_string_buffer(v) if isinstance(v, bytes) else v for v in values]
    numbers = [ctypes.addressof(v) if isinstance(v, ctypes.Array) else v for v in held]
    made = ctypes.create_string_buffer(struct.pack(fields, *numbers))
    made.held = held
    return made


def c_array(fields, rows):
    return c_struct(fields * len(rows), *(value for row in rows for value in row))


def info(kind, fields, *values, chain=0):
    return c_struct("IP" + fields, kind, chain, *values)


@cache
def library():
    return ctypes.CDLL("libvulkan.so.1")


def call(name, *args):
    """Gives the function's `VkResult`, which is junk if it has none."""
    wide = (ctypes.c_uint64(arg) if isinstance(arg, int) else arg for arg in args)
    return getattr(library(), f"vk{name}")(*wide)


def checked(name, *args):
    if result := call(name, *args):
        raise webgpu.RefusedError(f"vk{name} gave {result}")


def created(name, *args):
    handle = ctypes.c_uint64()
    checked(name, *args, ctypes.byref(handle))
    return handle.value


def filled(name, *args, size):
    into = ctypes.create_string_buffer(size)
    call(name, *args, into)
    return into.raw


@cache
def physical_devices():
    application = info(APPLICATION, "PIPII", 0, 0, 0, 0, VULKAN_1_1)
    instance = created("CreateInstance", info(INSTANCE, "IPIPIP", 0, application, 0, 0, 0, 0), 0)
    count, found = ctypes.c_uint32(64), (ctypes.c_uint64 * 64)()
    checked("EnumeratePhysicalDevices", instance, ctypes.byref(count), found)
    names = (
        filled("GetPhysicalDeviceProperties", each, size=1024)[20:] for each in found[: count.value]
    )
    return {
        name.partition(b"\0")[0].decode(): each for name, each in zip(names, found, strict=False)
    }


class Owned:
    """A handle that is destroyed with this object."""

    def __init__(self, device, kind, description, *parts):
        self.raw = created(f"Create{kind}", device, *description, 0)
        self.parts = parts
        self.finally_call(
            f"Destroy{kind.removeprefix('Compute').removesuffix('s')}", device, self.raw
        )

    def finally_call(self, *args):
        weakref.finalize(self, call, *args, 0).atexit = False


class BareVulkan(webgpu.Gpu):
    def __init__(self, name, target):
        physical = physical_devices()[name]
        memory = filled("GetPhysicalDeviceMemoryProperties", physical, size=1024)
        self._memory_kinds = struct.unpack_from("I4x" * memory[0], memory, 4)
        count = ctypes.c_uint32(16)
        families = filled(
            "GetPhysicalDeviceQueueFamilyProperties", physical, ctypes.byref(count), size=16 * 24
        )
        family = next(k for k in range(count.value) if families[24 * k] & COMPUTE_QUEUE)

        core, chain, extensions = [0] * CORE_FEATURES, 0, []
        core[SHADER_FLOAT64], core[SHADER_INT64] = target.f64, target.int64
        for field, (extension, kind, features) in EXTENSIONS.items():
            if getattr(target, field):
                chain = info(kind, "I" * len(features), *features, chain=chain)
                extensions.append([extension.encode()])
        queue = info(QUEUE, "IIIP", 0, family, 1, c_struct("f", 1.0))
        wanted = len(extensions), c_array("P", extensions), c_struct("I" * len(core), *core)
        device = info(DEVICE, "IIPIPIPP", 0, 1, queue, 0, 0, *wanted, chain=chain)
        self.raw = created("CreateDevice", physical, device, 0)
        self._queue = int.from_bytes(
            filled("GetDeviceQueue", self.raw, family, 0, size=8), "little"
        )
        self._pool = created("CreateCommandPool", self.raw, info(COMMAND_POOL, "II", 0, family), 0)
        self._commands = created(
            "AllocateCommandBuffers", self.raw, info(COMMAND_BUFFER, "QII", self._pool, 0, 1)
        )

    def _create(self, kind, *description, parts=()):
        return Owned(self.raw, kind, description, *parts)

    def buffer(self, size, usage):
        made = self._create("Buffer", info(BUFFER, "IQIIIP", 0, size, EVERY_USAGE, 0, 0, 0))
        needed, _, allowed = struct.unpack(
            "QQI4x", filled("GetBufferMemoryRequirements", self.raw, made.raw, size=24)
        )
        is_mapped = usage & (webgpu.MAP_READ | webgpu.MAP_WRITE)
        flags = HOST_COHERENT if is_mapped else DEVICE_LOCAL
        kind = next(
            k
            for k, has in enumerate(self._memory_kinds)
            if allowed >> k & 1 and has & flags == flags
        )
        memory = created("AllocateMemory", self.raw, info(MEMORY, "QI", needed, kind), 0)
        made.finally_call("FreeMemory", self.raw, memory)
        checked("BindBufferMemory", self.raw, made.raw, memory, 0)
        if is_mapped:
            address = created("MapMemory", self.raw, memory, 0, size, 0)
            made.view = memoryview((ctypes.c_char * size).from_address(address)).cast("B")
        else:
            self.submit([(webgpu.CLEAR, made, 0, size)])  # the runtime expects WebGPU's zeros
        return made

    def staging(self, size, for_writing):
        return AlwaysMapped(self.buffer(size, webgpu.staging_usage(for_writing)), size)

    def layout(self, signature):
        kinds = {number: STORAGE_BUFFER for number, _ in signature.storage}
        kinds |= {PARAMS_BINDING: DYNAMIC_UNIFORM_BUFFER} if signature.uniform_bytes else {}
        bindings = c_array("IIIIP", [(*each, 1, COMPUTE_STAGE, 0) for each in kinds.items()])
        group = self._create(
            "DescriptorSetLayout", info(SET_LAYOUT, "IIP", 0, len(kinds), bindings)
        )
        size = signature.immediate_bytes
        pushed = bool(size), c_struct("III", COMPUTE_STAGE, 0, size)
        whole = info(PIPELINE_LAYOUT, "IIPIP", 0, 1, c_struct("Q", group.raw), *pushed)
        return self._create("PipelineLayout", whole, parts=(group, kinds))

    def module(self, code, trusted):
        return self._create("ShaderModule", info(MODULE, "INP", 0, len(code), code))

    def pipeline(self, module, entry, layout):
        stage = STAGE, 0, 0, COMPUTE_STAGE, module.raw, entry.encode(), 0
        whole = info(PIPELINE, "I0P" + "IPIIQPP" + "QQi", 0, *stage, layout.raw, 0, 0)
        return self._create("ComputePipelines", 0, 1, whole, parts=[layout])

    def bind_group(self, layout, entries):
        group, kinds = layout.parts
        sizes = c_array("II", [(STORAGE_BUFFER, len(entries) + 1), (DYNAMIC_UNIFORM_BUFFER, 1)])
        pool = self._create(
            "DescriptorPool", info(SET_POOL, "IIIP", 0, 1, 2, sizes), parts=[layout, entries]
        )
        pool.set = created(
            "AllocateDescriptorSets",
            self.raw,
            info(SET, "QIP", pool.raw, 1, c_struct("Q", group.raw)),
        )
        for number, buffer, offset, size in entries:
            place = c_struct("QQQ", buffer.raw, offset, size)
            write = info(WRITE_SET, "QIIIIPPP", pool.set, number, 0, 1, kinds[number], 0, place, 0)
            call("UpdateDescriptorSets", self.raw, 1, write, 0, 0)
        return pool

    def query_set(self, count):
        raise webgpu.RefusedError("it has no timestamps")

    def write(self, buffer, offset, data):
        if raw := bytes(data):
            source = self.buffer(len(raw), webgpu.MAP_WRITE)
            source.view[:] = raw
            self.submit([(webgpu.COPY, source, 0, buffer, offset, len(raw))])

    def submit(self, commands):
        checked("ResetCommandPool", self.raw, self._pool, 0)
        checked("BeginCommandBuffer", self._commands, info(BEGIN, "IP", 0, 0))
        everything = info(BARRIER, "II", READ_AND_WRITE, READ_AND_WRITE)
        for command in commands:
            self._encode(*command)
            self._record(
                "PipelineBarrier", ALL_COMMANDS, ALL_COMMANDS | HOST, 0, 1, everything, 0, 0, 0, 0
            )
        checked("EndCommandBuffer", self._commands)
        batch = info(SUBMIT, "IPPIPIP", 0, 0, 0, 1, c_struct("P", self._commands), 0, 0)
        checked("QueueSubmit", self._queue, 1, batch, 0)
        checked("QueueWaitIdle", self._queue)
        commands.clear()

    def _record(self, name, *args):
        call(f"Cmd{name}", self._commands, *args)

    def _encode(self, kind, first, *rest):
        if kind == webgpu.CLEAR:
            return self._record("FillBuffer", first.raw, *rest, 0)
        if kind == webgpu.COPY:
            start, to, *span = rest
            return self._record("CopyBuffer", first.raw, to.raw, 1, c_struct("QQQ", start, *span))
        (group, params, x, y), layout = rest, first.parts[0].raw
        offsets = (1, c_struct("I", params)) if isinstance(params, int) else (0, 0)
        self._record("BindPipeline", COMPUTE_BIND_POINT, first.raw)
        self._record(
            "BindDescriptorSets",
            COMPUTE_BIND_POINT,
            layout,
            0,
            1,
            c_struct("Q", group.set),
            *offsets,
        )
        if isinstance(params, bytes):
            self._record("PushConstants", layout, COMPUTE_STAGE, 0, len(params), params)
        if kind == webgpu.DISPATCH:
            return self._record("Dispatch", x, y, 1)
        return self._record("DispatchIndirect", x.raw, y)

    def release_dropped(self):
        pass

    def close(self):
        self.lost = "it was closed"


class AlwaysMapped(webgpu.Staging):
    def __init__(self, buffer, size):
        self.buffer, self.size = buffer, size

    def request_map(self, size):
        pass

    def is_mapped(self):
        return True

    def view(self, size):
        return self.buffer.view[:size]

    def unmap(self):
        pass
