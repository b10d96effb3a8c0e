"""wgpu through wgpu-py's public interface: for a user's own device, and when `native` cannot load.

Launches cost several times more this way, wgpu keeps its own checks in shaders, and timestamps
have no known unit.
"""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from threading import Thread
from typing import Any, ParamSpec, TypeVar

import wgpu

from lanewise.emit.shader import PARAMS_BINDING
from lanewise.runtime.bindings import spirv_input, webgpu
from lanewise.runtime.bindings.webgpu import (
    Adapter,
    BindingLayout,
    Command,
    Gpu,
    Handle,
    RefusedError,
    Staging,
)
from lanewise.runtime.interrupts import together, uninterrupted

P = ParamSpec("P")
R = TypeVar("R")


def _translated(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*args, **keywords)
        except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as problem:
            raise RefusedError(" ".join(str(problem).split())) from problem

    return call


@_translated
def adapters() -> list[Adapter]:
    found = wgpu.gpu.enumerate_adapters_sync()
    return [_describe(adapter.info, adapter, partial(_open, adapter)) for adapter in found]


def adopted(device: Any) -> Adapter:
    """Describes a user's own device, which has only the features and limits that they asked for."""
    return _describe(device.adapter_info, device, partial(PublicGpu, device))


def _describe(info: Any, source: Any, open_: Callable[[], Gpu]) -> Adapter:
    return Adapter(
        info["device"],
        webgpu.BACKENDS.get(info["backend_type"], "opengl"),
        webgpu.KINDS.get(info["adapter_type"], "other"),
        f"{info['vendor']} {info['description']}".strip(),
        frozenset(webgpu.FEATURES).intersection(source.features),
        {name: source.limits.get(name, 0) for name in webgpu.LIMITS},
        f"wgpu-py {wgpu.__version__}",
        open_,
    )


@_translated
def _open(adapter: Any) -> Gpu:
    features = [feature for feature in webgpu.FEATURES if feature in adapter.features]
    return PublicGpu(adapter.request_device_sync(required_features=features))


class PublicGpu(Gpu):
    """A `wgpu.GPUDevice`, whether Lanewise opened it or the user did."""

    def __init__(self, device: Any) -> None:
        self.device = device

    @_translated
    def buffer(self, size: int, usage: int) -> Handle:
        return self.device.create_buffer(size=size, usage=usage)

    def staging(self, size: int, for_writing: bool) -> Staging:
        return _Staging(self, size, for_writing)

    @_translated
    def layout(self, signature: BindingLayout) -> Handle:
        buffers: dict[int, dict[str, Any]] = {
            number: {"type": "storage" if written else "read-only-storage"}
            for number, written in signature.storage
        }
        if signature.uniform_bytes:
            buffers[PARAMS_BINDING] = {"type": "uniform", "has_dynamic_offset": True}
        group = self.device.create_bind_group_layout(
            entries=[
                {"binding": k, "visibility": "COMPUTE", "buffer": v} for k, v in buffers.items()
            ]
        )
        return group, self.device.create_pipeline_layout(
            bind_group_layouts=[group], immediate_size=signature.immediate_bytes
        )

    @_translated
    def module(self, code: str | bytes, trusted: bool) -> Handle:
        code = code if isinstance(code, str) else spirv_input.for_naga(code)
        return self.device.create_shader_module(code=code)

    @_translated
    def pipeline(self, module: Handle, entry: str, layout: Handle) -> Handle:
        stage = {"module": module, "entry_point": entry}
        return self.device.create_compute_pipeline(layout=layout[1], compute=stage)

    @_translated
    def bind_group(self, layout: Handle, entries: Sequence[tuple[int, Handle, int, int]]) -> Handle:
        filled = [
            {"binding": number, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for number, buffer, offset, size in entries
        ]
        return self.device.create_bind_group(layout=layout[0], entries=filled)

    def query_set(self, count: int) -> Handle:
        raise RefusedError("wgpu-py does not say how long a timestamp's tick is")

    @_translated
    def write(self, buffer: Handle, offset: int, data: Any) -> None:
        self.device.queue.write_buffer(buffer, offset, data)

    @_translated
    def submit(self, commands: list[Command]) -> None:
        uninterrupted(partial(self._submit, commands))

    def _submit(self, commands: list[Command]) -> None:
        encoder, current = self.device.create_command_encoder(), None
        for kind, *fields in commands:
            if kind in (webgpu.CLEAR, webgpu.COPY):
                current = current and current.end()
                (encoder.clear_buffer if kind == webgpu.CLEAR else encoder.copy_buffer_to_buffer)(
                    *fields
                )
                continue
            pipeline, group, params, *extent = fields
            current = current or encoder.begin_compute_pass()
            current.set_pipeline(pipeline)
            current.set_bind_group(0, group, [params] if isinstance(params, int) else [])
            if isinstance(params, bytes):
                current.set_immediates(0, params, 0, len(params))
            direct = kind == webgpu.DISPATCH
            (current.dispatch_workgroups if direct else current.dispatch_workgroups_indirect)(
                *extent
            )
        if current:
            current.end()
        # Mistakes raise from `finish`; the same ones would abort the process in `submit`.
        together(partial(self.device.queue.submit, [encoder.finish()]), commands.clear)

    def release_dropped(self) -> None:
        pass  # wgpu-py releases an object with its last reference

    def close(self) -> None:
        self.lost = self.lost or "it was closed"


class _Staging(Staging):
    """A mappable buffer. It is read in place, but wgpu-py lets it be written only by copying."""

    def __init__(self, device: PublicGpu, size: int, for_writing: bool) -> None:
        self.buffer, self.size = device.buffer(size, webgpu.staging_usage(for_writing)), size
        self._device = device
        self._for_writing = for_writing
        self._written = bytearray()
        self._waiter: Thread | None = None

    @_translated
    def request_map(self, size: int) -> None:
        if self._waiter:
            return
        promises: list[Any] = []

        def wait() -> None:
            try:
                promises[0].sync_wait()
            except (wgpu.GPUError, RuntimeError) as problem:
                self._device.lost = str(problem)

        # The only public way to wait has no timeout, so another thread does the waiting.
        waiter = Thread(target=wait, daemon=True)
        request = map(
            self.buffer.map_async, ["WRITE" if self._for_writing else "READ"], [0], [size]
        )
        steps = partial(promises.extend, request), waiter.start
        uninterrupted(partial(together, *steps, partial(setattr, self, "_waiter", waiter)))

    def is_mapped(self) -> bool:
        waiting = not self._waiter or self._waiter.is_alive()
        if self._device.lost:
            raise RefusedError(self._device.lost)
        return not waiting

    @_translated
    def view(self, size: int) -> Any:
        if not self._for_writing:
            return self.buffer.read_mapped(0, size, copy=False)
        self._written = bytearray(size)
        return self._written

    @_translated
    def unmap(self) -> None:
        if self._written:
            self.buffer.write_mapped(self._written)
            self._written = bytearray()
        self._waiter = None
        self.buffer.unmap()
