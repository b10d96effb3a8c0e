"""Runs a hand-written shader with nothing of Lanewise's runtime: in plain wgpu, or in Chromium."""

from functools import cache

import numpy as np

from lanewise.runtime.bindings.webgpu import BACKENDS

# A lane reads the words of its row with `word` and `pair`, and appends results with the `put`s.
_SHADER = """
@group(0) @binding(0) var<storage> rows: array<u32>;
@group(0) @binding(1) var<storage, read_write> results: array<u32>;
var<private> row: u32;
var<private> written: u32;

fn word(k: u32) -> u32 {{ return rows[row * {width}u + k]; }}
fn pair(k: u32) -> vec2<u32> {{ return vec2(word(2u * k), word(2u * k + 1u)); }}
fn real(k: u32) -> f32 {{ return bitcast<f32>(word(k)); }}
fn put(x: u32) {{ results[row * {results}u + written] = x; written++; }}
fn put_pair(x: vec2<u32>) {{ put(x.x); put(x.y); }}
fn put_real(x: f32) {{ put(bitcast<u32>(x)); }}

{library}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {{
    row = id.x;
    if (row >= {count}u) {{ return; }}
    {body}
}}
"""
_IN_CHROMIUM = """async ([code, rows, size, groups]) => {
    const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const input = device.createBuffer({ size: 4 * rows.length, usage: STORAGE | COPY_DST });
    const output = device.createBuffer({ size, usage: STORAGE | COPY_SRC });
    const copy = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
    device.queue.writeBuffer(input, 0, new Uint32Array(rows));
    const module = device.createShaderModule({ code });
    const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute: { module } });
    const entries = [input, output].map((buffer, binding) => ({ binding, resource: { buffer } }));
    const encoder = device.createCommandEncoder(), pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(groups);
    pass.end();
    encoder.copyBufferToBuffer(output, 0, copy, 0, size);
    device.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    return Array.from(new Uint32Array(copy.getMappedRange()));
}"""


def run(launch, library, body, columns, *dtypes):
    """Runs `body` on each row of `columns`. Gives one array for each of the `dtypes` that it puts."""
    count = len(columns[0])
    rows = np.hstack([np.ascontiguousarray(c).view("u4").reshape(count, -1) for c in columns])
    layout = np.dtype([("", dtype) for dtype in dtypes])
    code = _SHADER.format(
        library=library, body=body, count=count, width=rows.shape[1], results=layout.itemsize // 4
    )
    results = launch(code, rows.ravel(), count * layout.itemsize, -(-count // 64)).view(layout)
    return [results[name].copy() for name in layout.names]


def in_chromium(browser, code, rows, size, groups):
    browser.assert_accepts(code)
    return np.array(browser.page.evaluate(_IN_CHROMIUM, [code, rows.tolist(), size, groups]), "u4")


@cache
def wgpu_device(name, backend):
    """A new device, with the 64-bit types that it has, on the adapter that has this name in Lanewise."""
    import wgpu

    found = next(
        each
        for each in wgpu.gpu.enumerate_adapters_sync()
        if each.info["device"] == name.removeprefix("Dawn on ")
        and BACKENDS.get(each.info["backend_type"], "opengl") == backend
    )
    wide = {"shader-int64", "shader-f64"} & set(found.features)
    return found.request_device_sync(required_features=sorted(wide))


def in_wgpu(device, code, rows, size, groups):
    buffers = [
        device.create_buffer_with_data(data=rows, usage="STORAGE"),
        device.create_buffer(size=size, usage="STORAGE|COPY_SRC"),
    ]
    module = device.create_shader_module(code=code)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": k, "resource": {"buffer": buffer}} for k, buffer in enumerate(buffers)]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, group)
    compute.dispatch_workgroups(groups)
    compute.end()
    device.queue.submit([encoder.finish()])
    return np.frombuffer(device.queue.read_buffer(buffers[1]), "u4")
