"""Compute pipelines, cached by a hash of their WGSL."""

from dataclasses import dataclass
from typing import Any

from lanewise.emit.declarations import PARAMS_BINDING
from lanewise.emit.shader import Entry, Shader
from lanewise.runtime.lru import LRU

CAPACITY = 256


@dataclass(frozen=True, eq=False, slots=True)
class Pipeline:
    handle: Any
    layout: Any


class Pipelines:
    def __init__(self, gpu: Any) -> None:
        self._gpu = gpu
        self.cache: LRU[tuple[str, str], Pipeline] = LRU(CAPACITY)
        # The loops of one kernel share a module, and are compiled one after another.
        self._modules: LRU[str, Any] = LRU(1)

    def get(self, shader: Shader, entry: Entry) -> Pipeline:
        return self.cache.get((shader.digest, entry.name), lambda: self._create(shader, entry))

    def _create(self, shader: Shader, entry: Entry) -> Pipeline:
        gpu = self._gpu
        buffers: dict[int, dict[str, Any]] = {
            binding.number: {"type": "storage" if binding.writable else "read-only-storage"}
            for binding in entry.bindings
        }
        if shader.param_keys:
            buffers[PARAMS_BINDING] = {"type": "uniform", "has_dynamic_offset": True}
        layout = gpu.create_bind_group_layout(
            entries=[
                {"binding": number, "visibility": "COMPUTE", "buffer": buffer}
                for number, buffer in buffers.items()
            ]
        )
        module = self._modules.get(
            shader.digest, lambda: gpu.create_shader_module(code=shader.text)
        )
        handle = gpu.create_compute_pipeline(
            layout=gpu.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": module, "entry_point": entry.name},
        )
        return Pipeline(handle, layout)
