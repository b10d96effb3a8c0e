"""wgpu-native through its C interface. All use of wgpu-py's private layer is here.

It takes the header and the library from wgpu-py's package without importing it, which would parse
that header on every start. The C interface also has what wgpu-py hides: error scopes, trusted
modules, and waits that can be given up. Two rules keep the process alive. Nothing is submitted
unless encoding it raised no error, since wgpu aborts on an error in a submission. And handles are
released only by the thread that holds the device, since OpenGL aborts on a contended lock.
"""

import os
import re
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import cache, partial
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any
from weakref import ref

from lanewise.base import disk_cache
from lanewise.base.errors import DeviceError
from lanewise.emit.shader import PARAMS_BINDING
from lanewise.runtime.bindings import spirv_input, webgpu
from lanewise.runtime.bindings.aside import Aside
from lanewise.runtime.bindings.webgpu import (
    Adapter,
    BindingLayout,
    Command,
    Gpu,
    Handle,
    RefusedError,
    Staging,
)
from lanewise.runtime.interrupts import together

_KNOWN_MAJOR_VERSION = 29
_LIBRARIES = {"win32": "wgpu_native-release.dll", "darwin": "libwgpu_native-release.dylib"}
_FEATURES = {
    "immediates": "WGPUNativeFeature_Immediates",
    "shader-f16": "WGPUFeatureName_ShaderF16",
    "shader-f64": "WGPUNativeFeature_ShaderF64",
    "shader-float32-atomic": "WGPUNativeFeature_ShaderFloat32Atomic",
    "shader-int64": "WGPUNativeFeature_ShaderInt64",
    "shader-int64-atomic-all-ops": "WGPUNativeFeature_ShaderInt64AtomicAllOps",
    "subgroup": "WGPUNativeFeature_Subgroup",
    "timestamp-query": "WGPUFeatureName_TimestampQuery",
}
_VULKAN, _OPENGL, _METAL, _DIRECT3D = 1, 2, 4, 8
# Setting any flag drops the default ones, whose check of indirect counts costs a dispatch.
_DEBUG, _DISCARD_LABELS = 1, 4
_COMPUTE_STAGE = 4
_CHECK_BOUNDS, _BOUND_LOOPS = 1, 2


class UnavailableError(Exception):
    """This wgpu-py is not laid out as expected, so only its public interface can be used."""


def _declarations(header: bytes) -> bytes:
    import cffi

    builder, code = cffi.FFI(), StringIO()
    builder.cdef(header.decode())
    builder.set_source("wgpu_native", None)
    with redirect_stdout(StringIO()):
        builder.emit_python_code(code)
    return code.getvalue().encode()


@cache
def _library() -> tuple[Any, Any]:
    try:
        import _cffi_backend

        spec = find_spec("wgpu")
        resources = Path(spec.origin if spec and spec.origin else "").parent / "resources"
        header = (resources / "combined_header.h").read_bytes()
        key = _cffi_backend.__version__.encode() + header
        names: dict[str, Any] = {}
        exec(disk_cache.fetch("wgpu", key, partial(_declarations, header)), names)
        bundled = resources / _LIBRARIES.get(sys.platform, "libwgpu_native-release.so")
        lib = names["ffi"].dlopen(os.environ.get("WGPU_LIB_PATH", "").strip() or str(bundled))
        major = lib.wgpuGetVersion() >> 24
    except Exception as problem:  # cffi alone has half a dozen unrelated kinds
        raise UnavailableError(str(problem)) from problem
    if major != _KNOWN_MAJOR_VERSION:
        raise UnavailableError(f"wgpu-native {major} is not a release that Lanewise knows")
    return names["ffi"], lib


def _text(view: Any) -> str:
    ffi = _library()[0]
    return str(ffi.string(view.data, view.length).decode(errors="replace")) if view.data else ""


def adapters(opengl: bool) -> list[Adapter]:
    """Lists either the OpenGL adapters or all the others, since each set is slow to start."""
    if opengl or sys.platform != "win32":
        return _adapters_of(_instance(_OPENGL if opengl else _VULKAN | _METAL))
    # Vulkan starts first, as in wgpu's own order. Under Wine, neither starts otherwise.
    vulkan, direct3d = _adapters_of(_instance(_VULKAN)), _instance(_DIRECT3D)
    if not _has_dxc():
        # FXC's optimiser miscompiles plain integer code, and this flag turns it off. The driver
        # optimises what FXC gives it in any case.
        direct3d = _instance(_DIRECT3D, _DEBUG)
    return vulkan + _adapters_of(direct3d)


def _instance(backends: int, flags: int = 0) -> Any:
    ffi, lib = _library()
    extras = ffi.new("WGPUInstanceExtras *", {"chain": {"sType": lib.WGPUSType_InstanceExtras}})
    extras.backends, extras.flags = backends, flags | _DISCARD_LABELS
    descriptor = ffi.new("WGPUInstanceDescriptor *", [ffi.addressof(extras.chain)])
    return lib.wgpuCreateInstance(descriptor)


def _adapters_of(instance: Any) -> list[Adapter]:
    ffi, lib = _library()
    found = ffi.new("WGPUAdapter[]", 1024)  # counting them first would start each twice
    count = lib.wgpuInstanceEnumerateAdapters(instance, ffi.NULL, found)
    return [_describe(handle) for handle in found[0:count]]


def _describe(handle: Any) -> Adapter:
    ffi, lib = _library()
    info, limits = ffi.new("WGPUAdapterInfo *"), ffi.new("WGPULimits *")
    lib.wgpuAdapterGetInfo(handle, info)
    lib.wgpuAdapterGetLimits(handle, limits)
    codes = {name: getattr(lib, _FEATURES[name]) for name in webgpu.FEATURES}
    codes = {name: code for name, code in codes.items() if lib.wgpuAdapterHasFeature(handle, code)}

    def named(enum: str, value: int) -> str:
        return str(ffi.string(ffi.cast(enum, value))).removeprefix(f"{enum}_")

    backend = webgpu.BACKENDS.get(named("WGPUBackendType", info.backendType), "opengl")
    driver = f"{_text(info.vendor)} {_text(info.description)}".strip()
    return Adapter(
        _text(info.device),
        backend,
        webgpu.KINDS.get(named("WGPUAdapterType", info.adapterType), "other"),
        f"{driver}, with {_direct3d_compiler()}" if backend == "dx12" else driver,
        frozenset(codes),
        {k: getattr(limits, re.sub("-(.)", lambda m: m[1].upper(), k)) for k in webgpu.LIMITS},
        f"wgpu-native {'.'.join(map(str, lib.wgpuGetVersion().to_bytes(4)))}",
        partial(NativeGpu, handle, list(codes.values()), limits, backend),
        info.subgroupMinSize == info.subgroupMaxSize,
    )


def _has_dxc() -> bool:
    """wgpu has loaded DXC by now, if Windows could find it."""
    import ctypes

    find_module = getattr(ctypes, "windll").kernel32.GetModuleHandleW  # noqa: B009, for mypy
    return bool(find_module("dxcompiler.dll"))


def _direct3d_compiler() -> str:
    return "DXC" if _has_dxc() else "FXC, unoptimised (dxcompiler.dll on PATH is quicker)"


class _Owned:
    """A wgpu handle, which is released some time after this object is collected."""

    __slots__ = ("__weakref__", "raw")

    def __init__(self, raw: Any) -> None:
        self.raw = raw


# wgpu may call back into a device until it is released, so until then each is kept alive here, by
# adapter.
_unreleased: dict[Any, list["NativeGpu"]] = {}


class NativeGpu(Gpu):
    """A device that was opened through wgpu-native's C interface."""

    def __init__(self, adapter: Any, features: list[int], limits: Any, backend: str) -> None:
        ffi, lib = self.ffi, self.lib = _library()
        self._dropped: deque[ref[_Owned]] = deque()
        self._errors: list[BaseException] = []
        self._callbacks: list[Any] = []
        self.maps_in_flight: dict[Any, list[int]] = {}
        # Metal and Direct3D take an endless loop as licence to drop the checks around it.
        self._checks = _BOUND_LOOPS if backend in ("metal", "dx12") else 0
        self.raw = ffi.NULL
        self.compiles_aside = backend != "opengl"
        self._aside = Aside()
        self._live: dict[ref[_Owned], tuple[Any, Any]] = {}
        self.closed = self._may_be_busy = self._is_released = self._is_in_scope = False
        self._peers = _unreleased.setdefault(adapter, [])
        self._release_closed()

        def granted(status: int, device: Any, message: Any, *_: Any) -> None:
            self.raw = device
            if status != lib.WGPURequestDeviceStatus_Success:
                self._refuse(message)

        def lose(device: Any, reason: int, message: Any, *_: Any) -> None:
            self.lost = _summary(message) or "the driver gave no reason"

        def popped(status: int, kind: int, message: Any, *_: Any) -> None:
            if kind != lib.WGPUErrorType_NoError:
                self._refuse(message)

        wanted = ffi.new("WGPUFeatureName[]", features)
        descriptor = {
            "requiredFeatureCount": len(features),
            "requiredFeatures": wanted,
            "requiredLimits": limits,
            "deviceLostCallbackInfo": self._callback("DeviceLost", lose),
            "uncapturedErrorCallbackInfo": self._callback(
                "UncapturedError", lambda device, kind, message, *_: self._refuse(message)
            ),
        }
        lib.wgpuAdapterRequestDevice(
            adapter,
            ffi.new("WGPUDeviceDescriptor *", descriptor),
            self._callback("RequestDevice", granted),
        )
        self._raise_any()
        self._peers.append(self)
        self._open_scope = (
            partial(lib.wgpuDevicePushErrorScope, self.raw, lib.WGPUErrorFilter_Validation),
            partial(setattr, self, "_is_in_scope", True),
        )
        self._close_scope = (
            partial(lib.wgpuDevicePopErrorScope, self.raw, self._callback("PopErrorScope", popped)),
            partial(setattr, self, "_is_in_scope", False),
        )
        self._queue = lib.wgpuDeviceGetQueue(self.raw)
        self._one_buffer = ffi.new("WGPUCommandBuffer[1]")
        if lib.WGPUFeatureName_TimestampQuery in features:
            self.timestamp_seconds = lib.wgpuQueueGetTimestampPeriod(self._queue) * 1e-9

    def _callback(self, kind: str, function: Callable[..., None]) -> Any:
        # cffi would swallow a Ctrl-C that lands in a callback, so it is kept to be raised later.
        callback = self.ffi.callback(
            f"WGPU{kind}Callback", function, onerror=lambda _, e, __: self._errors.insert(0, e)
        )
        info = self.ffi.new(f"WGPU{kind}CallbackInfo *", {"callback": callback})
        if hasattr(info, "mode"):
            info.mode = self.lib.WGPUCallbackMode_AllowSpontaneous
        self._callbacks += callback, info
        return info[0]

    def _refuse(self, message: Any) -> None:
        self._aside.errors += 1
        if not self._aside.is_here:
            self._errors.append(RefusedError(_summary(message)))

    def _raise_any(self) -> None:
        if self._errors:
            first, self._errors = self._errors[0], []
            raise first
        if self.lost:
            raise RefusedError(self.lost)

    def scoped(self, function: Callable[..., Any], *args: Any) -> Any:
        """Calls `function` inside an error scope, and raises what the scope caught."""
        if self._aside.is_here:
            return function(*args)
        try:
            return self._scoped(function, args)
        except RefusedError:
            if self.lost or not self._aside.finish():
                raise
        return self._scoped(function, args)  # the scope may have caught another thread's error

    def _scoped(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        if self.lost:
            raise RefusedError(self.lost)
        if not self._is_in_scope:  # an interrupt can leave one open
            together(*self._open_scope)
        try:
            return function(*args)
        finally:
            together(*self._close_scope)
            self._raise_any()

    def _own(self, raw: Any, release: Any) -> _Owned:
        owned = _Owned(raw)
        # A weak reference queues the handle for release. A `__del__` could too, but it would
        # swallow a Ctrl-C.
        self._live[ref(owned, self._dropped.append)] = release, raw
        return owned

    def _create(self, kind: str, descriptor: dict[str, Any], *more: Any, how: str = "") -> _Owned:
        create = getattr(self.lib, f"wgpuDeviceCreate{kind}{how}")
        release = getattr(self.lib, f"wgpu{kind}Release")
        filled = self.ffi.new(f"WGPU{kind}Descriptor *", descriptor)
        made: _Owned = self.scoped(lambda: self._own(create(self.raw, filled, *more), release))
        return made

    def buffer(self, size: int, usage: int) -> Handle:
        return self._create("Buffer", {"size": size, "usage": usage})

    def staging(self, size: int, for_writing: bool) -> Staging:
        return _Staging(self, size, for_writing)

    def layout(self, signature: BindingLayout) -> Handle:
        ffi, lib = self.ffi, self.lib
        kinds = lib.WGPUBufferBindingType_ReadOnlyStorage, lib.WGPUBufferBindingType_Storage
        buffers = {number: {"type": kinds[written]} for number, written in signature.storage}
        if signature.uniform_bytes:
            uniform = {"type": lib.WGPUBufferBindingType_Uniform, "hasDynamicOffset": 1}
            buffers[PARAMS_BINDING] = uniform
        entries = ffi.new(
            "WGPUBindGroupLayoutEntry[]",
            [{"binding": k, "visibility": _COMPUTE_STAGE, "buffer": v} for k, v in buffers.items()],
        )
        group = self._create("BindGroupLayout", {"entryCount": len(entries), "entries": entries})
        descriptor = {
            "bindGroupLayoutCount": 1,
            "bindGroupLayouts": ffi.new("WGPUBindGroupLayout[]", [group.raw]),
            "immediateSize": signature.immediate_bytes,
        }
        return group, self._create("PipelineLayout", descriptor)

    def module(self, code: str | bytes, trusted: bool) -> Handle:
        if isinstance(code, str):
            raw = self.ffi.from_buffer(code.encode())
            source = self.ffi.new("WGPUShaderSourceWGSL *", {"code": [raw, len(raw)]})
            source.chain.sType = self.lib.WGPUSType_ShaderSourceWGSL
        else:
            raw = self.ffi.from_buffer("uint32_t[]", spirv_input.for_naga(code))
            source = self.ffi.new("WGPUShaderSourceSPIRV *", {"code": raw, "codeSize": len(raw)})
            source.chain.sType = self.lib.WGPUSType_ShaderSourceSPIRV
        descriptor = {"nextInChain": self.ffi.addressof(source.chain)}
        checks = self._checks | (0 if trusted else _CHECK_BOUNDS)
        return self._create("ShaderModule", descriptor, checks, how="Trusted")

    def pipeline(self, module: Handle, entry: str, layout: Handle) -> Handle:
        name = self.ffi.from_buffer(entry.encode())
        stage = {"module": module.raw, "entryPoint": [name, len(name)]}
        return self._create("ComputePipeline", {"layout": layout[1].raw, "compute": stage})

    def pipeline_aside(
        self, code: str | bytes, trusted: bool, entry: str, layout: Handle
    ) -> Callable[[], Handle | None]:
        return self._aside.start(lambda: self.pipeline(self.module(code, trusted), entry, layout))

    def bind_group(self, layout: Handle, entries: Sequence[tuple[int, Handle, int, int]]) -> Handle:
        null = self.ffi.NULL
        filled = self.ffi.new(
            "WGPUBindGroupEntry[]",
            [(null, number, buffer.raw, offset, size) for number, buffer, offset, size in entries],
        )
        descriptor = {"layout": layout[0].raw, "entryCount": len(filled), "entries": filled}
        return self._create("BindGroup", descriptor)

    def query_set(self, count: int) -> Handle:
        return self._create("QuerySet", {"type": self.lib.WGPUQueryType_Timestamp, "count": count})

    def write(self, buffer: Handle, offset: int, data: Any) -> None:
        raw = self.ffi.from_buffer(data)
        self.scoped(self.lib.wgpuQueueWriteBuffer, self._queue, buffer.raw, offset, raw, len(raw))

    def submit(self, commands: list[Command]) -> None:
        finished = self.scoped(self._encode, commands)
        self._one_buffer[0] = finished.raw
        submit = partial(self.lib.wgpuQueueSubmit, self._queue, 1, self._one_buffer)
        together(submit, commands.clear)
        del finished
        self.release_dropped()

    def _encode(self, commands: list[Command]) -> _Owned:
        lib, null = self.lib, self.ffi.NULL
        encoder = lib.wgpuDeviceCreateCommandEncoder(self.raw, null)
        owned = [self._own(encoder, lib.wgpuCommandEncoderRelease)]
        set_immediates = lib.wgpuComputePassEncoderSetImmediates
        dispatch = lib.wgpuComputePassEncoderDispatchWorkgroups
        set_pipeline = lib.wgpuComputePassEncoderSetPipeline
        set_group = lib.wgpuComputePassEncoderSetBindGroup
        current = pipeline = group = immediates = None
        timing = null
        for command in commands:
            kind = command[0]
            if kind > webgpu.DISPATCH_INDIRECT:
                if current:
                    current = lib.wgpuComputePassEncoderEnd(current)
                timing = self._outside_pass(encoder, command)
                continue
            if current is None:
                descriptor = timing and self.ffi.new(
                    "WGPUComputePassDescriptor *", {"timestampWrites": timing}
                )
                current = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor)
                owned.append(self._own(current, lib.wgpuComputePassEncoderRelease))
                pipeline = None
            _, wanted, bound, params, x, y = command
            if wanted is not pipeline:
                pipeline, group, immediates = wanted, None, None
                set_pipeline(current, wanted.raw)
            if type(params) is int:
                set_group(current, 0, bound.raw, 1, (params,))
            else:
                if bound is not group:
                    group = bound
                    set_group(current, 0, bound.raw, 0, null)
                if params != immediates:
                    immediates = params
                    set_immediates(current, 0, params, len(params))
            if kind:
                lib.wgpuComputePassEncoderDispatchWorkgroupsIndirect(current, x.raw, y)
            else:
                dispatch(current, x, y, 1)
            if timing is not null:
                current, timing = lib.wgpuComputePassEncoderEnd(current), null
        if current:
            lib.wgpuComputePassEncoderEnd(current)
        finished = lib.wgpuCommandEncoderFinish(encoder, null)
        return self._own(finished, lib.wgpuCommandBufferRelease)

    def _outside_pass(self, encoder: Any, command: Command) -> Any:
        """Encodes a command other than a dispatch. Gives the next pass's timestamps, or null."""
        lib, (kind, first, *rest) = self.lib, command
        if kind == webgpu.COPY:
            start, destination, *span = rest
            lib.wgpuCommandEncoderCopyBufferToBuffer(
                encoder, first.raw, start, destination.raw, *span
            )
        elif kind == webgpu.CLEAR:
            lib.wgpuCommandEncoderClearBuffer(encoder, first.raw, *rest)
        elif kind == webgpu.RESOLVE:
            lib.wgpuCommandEncoderResolveQuerySet(encoder, first.raw, 0, rest[0], rest[1].raw, 0)
        else:
            fields = self.ffi.NULL, first.raw, rest[0], rest[0] + 1
            return self.ffi.new("WGPUPassTimestampWrites *", fields)
        return self.ffi.NULL

    def release_dropped(self) -> None:
        while self._dropped and not self._is_released:
            release, raw = self._live.pop(self._dropped.popleft())
            release(raw)

    def close(self) -> None:
        self._aside.close()
        self.closed, self._may_be_busy = True, not self.lost
        self.lost = self.lost or "it was closed"
        self._release_closed()

    def _release_closed(self) -> None:
        self._peers[:] = [peer for peer in self._peers if not (peer.closed and peer._release())]

    def _release(self) -> bool:
        """Releases the device if it is idle, and says whether it has been released.

        Releasing a busy device would block, and polling a lost one can abort.
        """
        if self._is_released:
            return True
        # Only the low byte of the answer is set.
        if self._may_be_busy and not self.lib.wgpuDevicePoll(self.raw, 0, self.ffi.NULL) & 0xFF:
            return False
        self._is_released = True  # first, since releasing twice would abort
        live, self._live = self._live, {}
        for release, raw in live.values():
            release(raw)
        self.lib.wgpuQueueRelease(self._queue)
        self.lib.wgpuDeviceRelease(self.raw)
        return True


def _summary(message: Any) -> str:
    return " ".join(_text(message).replace("Validation Error\n\nCaused by:", "").split())


class _Staging(Staging):
    """A mappable buffer, whose map is granted through a C callback."""

    def __init__(self, device: NativeGpu, size: int, for_writing: bool) -> None:
        self.buffer, self.size = device.buffer(size, webgpu.staging_usage(for_writing)), size
        self._device = device
        self._mode = webgpu.MAP_WRITE if for_writing else webgpu.MAP_READ
        self._outcomes: list[int] = []
        self._is_requested = False
        # A callback that takes just the status can be a C function, which cannot swallow a Ctrl-C.
        self._callback = device.ffi.callback("void(uint32_t)", self._outcomes.append)
        self._info = device.ffi.new("WGPUBufferMapCallbackInfo *")
        self._info.mode = device.lib.WGPUCallbackMode_AllowSpontaneous
        self._info.callback = device.ffi.cast("WGPUBufferMapCallback", self._callback)

    def request_map(self, size: int) -> None:
        device = self._device
        if self._is_requested:
            return
        # The callback must outlive a wait that is given up.
        device.maps_in_flight = {k: v for k, v in device.maps_in_flight.items() if not v}
        device.maps_in_flight[self._callback] = self._outcomes
        request = self.buffer.raw, self._mode, 0, size, self._info[0]
        together(
            partial(device.lib.wgpuBufferMapAsync, *request),
            partial(setattr, self, "_is_requested", True),
        )

    def is_mapped(self) -> bool:
        device = self._device
        if not self._outcomes and not device.lost:
            device.lib.wgpuDevicePoll(device.raw, 0, device.ffi.NULL)
        if self._outcomes and self._outcomes[0] != device.lib.WGPUMapAsyncStatus_Success:
            device.lost = device.lost or "a buffer could not be mapped"
        if device.lost:
            raise RefusedError(device.lost)
        return bool(self._outcomes)

    def view(self, size: int) -> Any:
        lib = self._device.lib
        reads = self._mode == webgpu.MAP_READ
        locate = lib.wgpuBufferGetConstMappedRange if reads else lib.wgpuBufferGetMappedRange
        address = locate(self.buffer.raw, 0, size)
        if not address:
            raise DeviceError("a mapped buffer has no memory")
        return self._device.ffi.buffer(address, size)

    def unmap(self) -> None:
        self._device.maps_in_flight.pop(self._callback, None)
        self._outcomes.clear()
        self._is_requested = False
        self._device.lib.wgpuBufferUnmap(self.buffer.raw)
