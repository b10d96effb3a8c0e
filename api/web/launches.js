// The device, its pipelines, and one call's launches with what they report.

const PADDING = 32; // kernels touch whole chunks of this many bytes
const MOST_GROUPS_AN_AXIS = 65535;
const [FAULTED, FAULT_LAUNCH, FAULT_SITE, FAULT_AXIS, FAULT_LOW, FAULT_HIGH, LOG_LENGTH] = Array(7).keys();
const HEADER_WORDS = 8, LOG_WORDS = 16384;
const HANDOVER_BYTES = 4 * (8 + 3 * 2 ** 18); // before the doors of 64-bit atomic_min and atomic_max
const RAISED_LIMITS = [
  "maxBufferSize", "maxStorageBufferBindingSize", "maxStorageBuffersPerShaderStage",
  "maxComputeInvocationsPerWorkgroup", "maxComputeWorkgroupSizeX", "maxComputeWorkgroupStorageSize",
];

const padded = (bytes) => Math.max(Math.ceil(bytes / PADDING) * PADDING, PADDING);
const say = (line) => console.log("%s", line);
const inWords = (bytes) => Math.ceil(bytes / 4) * 4;
const pipelinesByDevice = new WeakMap();
let currentDevice;

function useDevice(chosen) {
  if (!chosen?.createBuffer && !chosen?.then) throw new ArgumentError(`useDevice takes a GPUDevice, not ${describe(chosen)}`);
  const opening = (currentDevice = Promise.resolve(chosen));
  const forget = () => { if (currentDevice === opening) currentDevice = undefined; };
  opening.then((opened) => opened.lost).then(forget, forget);
}

function device() {
  if (!currentDevice) useDevice(openDevice());
  return currentDevice;
}

async function openDevice() {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new DeviceError("there is no WebGPU adapter; it needs a browser that has WebGPU, and https or localhost");
  const wanted = new Set(Object.values(MANIFEST.programs).flatMap((program) => program.features));
  return adapter.requestDevice({
    requiredFeatures: [...wanted].filter((feature) => adapter.features.has(feature)),
    requiredLimits: Object.fromEntries(RAISED_LIMITS.map((name) => [name, adapter.limits[name]])),
  });
}

function pipelinesOf(gpu, file) {
  if (!pipelinesByDevice.has(gpu)) pipelinesByDevice.set(gpu, new Map());
  const cache = pipelinesByDevice.get(gpu);
  if (!cache.has(file)) cache.set(file, compile(gpu, file));
  return cache.get(file);
}

async function compile(gpu, file) {
  const program = MANIFEST.programs[file];
  const lacking = [
    ...program.features.filter((feature) => !gpu.features.has(feature)).map((feature) => `the feature "${feature}"`),
    ...Object.entries(program.limits).filter(([name, needed]) => gpu.limits[name] < needed)
      .map(([name, needed]) => `${name} of ${grouped(needed)}, not ${grouped(gpu.limits[name])}`),
  ];
  if (lacking.length) throw new CapabilityError(`${file} needs a device with ${lacking.join(" and ")}`);
  const module = gpu.createShaderModule({ label: file, code: WGSL[file] });
  return Promise.all(program.entries.map(async ({ name, bindings, label }) => {
    const buffers = bindings.map(({ number, writable }) => [number, { type: writable ? "storage" : "read-only-storage" }]);
    if (program.params.length) buffers.push([0, { type: "uniform", hasDynamicOffset: Boolean(label) }]);
    const group = gpu.createBindGroupLayout({
      entries: buffers.map(([binding, buffer]) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer })),
    });
    const layout = gpu.createPipelineLayout({ bindGroupLayouts: [group] });
    try {
      return { group, pipeline: await gpu.createComputePipelineAsync({ layout, compute: { module, entryPoint: name } }) };
    } catch (cause) {
      throw new DeviceError(`the device refuses ${file}: ${cause.message}`, { cause });
    }
  }));
}

/** What lets every lane divide by `divisor` with a multiplication. */
function reciprocal({ bits, isShift }, divisor) {
  const size = OPERATIONS.max(OPERATIONS.max(divisor, -divisor), 1n);
  const shift = size > 1n ? BigInt((size - 1n).toString(2).length) : 0n;
  return isShift ? shift : (1n << (BigInt(bits) + shift)) / size + 1n;
}

function packParams(program, values, launch) {
  const bytes = new ArrayBuffer(program.paramBytes);
  const hidden = new Map([["<zero>", 0n], ["<launch>", BigInt(launch)]]);
  for (const { key, type, offset, reciprocalOf } of program.params) {
    const value = reciprocalOf ? reciprocal(reciprocalOf, values.get(reciprocalOf.key)) : (hidden.get(key) ?? values.get(key));
    new ARRAYS[type](bytes, offset, 1)[0] = type in FLOATS ? value : element(wrapped(value, type), type);
  }
  return bytes;
}

/** Scalars of `types`, one word each or two, from `position` on. */
function readScalars(words, position, types) {
  return types.map((type) => {
    if (type in WIDE) return joined(new BigUint64Array(words.slice(position, (position += 2 * WIDE[type])).buffer));
    const Wide = ARRAYS[widened(type)];
    const [value] = new Wide(words.slice(position, (position += Wide.BYTES_PER_ELEMENT / 4)).buffer);
    return type in FLOATS ? value : BigInt(value);
  });
}

/** How many indices an entry has, and the groups along x and y that cover them. */
function groupCounts({ extents, indicesAGroup, mostGroups = Infinity }, values) {
  const sizes = extents.map((extent) => evaluate(extent, values));
  const indices = sizes.some((size) => size <= 0n) ? 0 : product(sizes);
  const groups = Math.min(Math.ceil(indices / indicesAGroup), mostGroups), y = Math.ceil(groups / MOST_GROUPS_AN_AXIS);
  return { indices, x: Math.ceil(groups / y), y };
}

/** Records one call's work. Its buffers end with it, unless they are kept. */
class Batch {
  owned = new Set();
  #launches = [];
  #reads = [];
  #status;
  #handover;
  #linesShown = 0;

  constructor(gpu, onLine = say) {
    this.onLine = onLine;
    this.gpu = gpu;
    this.encoder = gpu.createCommandEncoder();
  }

  allocate(bytes, usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST) {
    const buffer = this.gpu.createBuffer({ size: padded(bytes), usage });
    this.owned.add(buffer);
    return buffer;
  }

  upload(data, usage) {
    const buffer = this.allocate(data.byteLength, usage);
    const bytes = new Uint8Array(data.buffer ?? data, data.byteOffset, data.byteLength), whole = bytes.length - (bytes.length % 4);
    this.gpu.queue.writeBuffer(buffer, 0, bytes, 0, whole);
    if (whole < bytes.length) this.gpu.queue.writeBuffer(buffer, whole, Uint8Array.of(...bytes.subarray(whole), 0, 0, 0), 0, 4);
    return buffer;
  }

  copy(from, to, bytes) {
    this.encoder.copyBufferToBuffer(from, 0, to, 0, inWords(bytes));
  }

  /** `receive` gets the bytes once everything has arrived. */
  download(buffer, bytes, receive) {
    const staging = this.allocate(bytes, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
    this.copy(buffer, staging, bytes);
    this.#reads.push({ staging, bytes, receive });
  }

  /** What the launches that follow sign their reports with. `line` is printed before theirs. */
  number(program, values, line) {
    return this.#launches.push({ program, values, line });
  }

  /** One for each entry. `buffers` maps each slot to its GPUBuffer and its size in bytes. */
  bindGroups(program, pipelines, buffers, params) {
    const bound = new Map(buffers);
    for (const [slot, words] of Object.entries(program.tables)) bound.set(slot, [this.upload(Uint32Array.from(words)), 4 * words.length]);
    if (program.sites.length) bound.set("<status>", [(this.#status ??= this.allocate(4 * (HEADER_WORDS + LOG_WORDS))), 4 * (HEADER_WORDS + LOG_WORDS)]);
    for (const { slot } of program.entries.flatMap(({ bindings }) => bindings)) {
      if (!slot.startsWith("<handover")) continue;
      const arrays = slot.slice(0, -1).split(" ").slice(1).map((position) => bound.get(program.arrays[position].slot));
      const bytes = arrays.reduce((sum, [, size]) => sum + size / 2, HANDOVER_BYTES);
      if (!(this.#handover?.size >= bytes)) this.#handover = this.allocate(bytes);
      bound.set(slot, [this.#handover, bytes]);
    }
    return program.entries.map(({ bindings }, k) => {
      const entries = bindings.map(({ number, slot }) => ({ binding: number, resource: { buffer: bound.get(slot)[0], size: padded(bound.get(slot)[1]) } }));
      if (params) entries.push({ binding: 0, resource: { buffer: params, size: program.paramBytes } });
      return this.gpu.createBindGroup({ layout: pipelines[k].group, entries });
    });
  }

  /** Runs each of the program's entries once, in order. */
  launch(program, pipelines, values, buffers) {
    const number = this.number(program, values);
    const params = program.params.length && this.upload(packParams(program, values, number), GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST);
    const groups = this.bindGroups(program, pipelines, buffers, params), pass = this.encoder.beginComputePass();
    program.entries.forEach((entry, k) => {
      const { indices, x, y } = groupCounts(entry, values);
      if (!indices) return;
      pass.setPipeline(pipelines[k].pipeline);
      pass.setBindGroup(0, groups[k]);
      pass.dispatchWorkgroups(x, y);
    });
    pass.end();
  }

  submit() {
    this.gpu.queue.submit([this.encoder.finish()]);
    this.encoder = this.gpu.createCommandEncoder();
  }

  /** Calls `record`, submits, delivers the downloads and printed lines, and then throws any fault. */
  async run(record) {
    const { gpu } = this;
    let status, refusals;
    try {
      gpu.pushErrorScope("validation");
      gpu.pushErrorScope("out-of-memory");
      try {
        record();
        const prints = this.#launches.some(({ program }) => program.sites.some((site) => site.pieces));
        if (this.#status) this.download(this.#status, 4 * (HEADER_WORDS + prints * LOG_WORDS), (bytes) => (status = new Uint32Array(bytes.slice().buffer)));
        this.submit();
      } finally {
        refusals = [gpu.popErrorScope(), gpu.popErrorScope()];
      }
      const mapped = this.#reads.map(({ staging }) => staging.mapAsync(GPUMapMode.READ));
      for (const { value, reason } of await Promise.allSettled([...refusals, ...mapped])) {
        if (value ?? reason) throw new DeviceError(`the device failed: ${(value ?? reason).message}`);
      }
      for (const { staging, bytes, receive } of this.#reads) receive(new Uint8Array(staging.getMappedRange(), 0, bytes));
      this.#report(status);
    } finally {
      for (const buffer of this.owned) buffer.destroy();
    }
  }

  /** Shows the host code's lines that come before the launch with this number. */
  #showLinesBefore(number) {
    for (; this.#linesShown < number; this.#linesShown++) {
      const { line } = this.#launches[this.#linesShown];
      if (line !== undefined) this.onLine(line);
    }
  }

  #report(status = new Uint32Array(HEADER_WORDS)) {
    const end = HEADER_WORDS + Math.min(status[LOG_LENGTH], LOG_WORDS);
    // Launches count from 1, so a zero is the room that a dropped line left.
    for (let at = HEADER_WORDS; at < end && status[at]; ) {
      const { pieces, types, wholes = types } = this.#launches[status[at] - 1].program.sites[status[at + 1]];
      const printed = showWholes(readScalars(status, at + 2, types), wholes);
      this.#showLinesBefore(status[at]);
      this.onLine(pieces.map((piece, k) => piece + (printed[k] ?? "")).join(""));
      at += types.reduce((words, type) => words + bytesOf(widened(type)) / 4, 2);
    }
    this.#showLinesBefore(this.#launches.length);
    if (status[LOG_LENGTH] > LOG_WORDS) console.warn("lanewise: more was printed than the log's 64 KiB hold; the rest was dropped");
    if (!status[FAULTED]) return;
    const { program, values } = this.#launches[status[FAULT_LAUNCH] - 1];
    const { message, before, after, array: name, whole, shape, fromEnd, types } = program.sites[status[FAULT_SITE]];
    if (name === undefined) throw new KernelError(before + message + after);
    // The first axes of a field are those of its array of structs.
    const axis = status[FAULT_AXIS], { array, rank } = axis < whole?.rank ? whole : { array: name };
    const sizes = shape.slice(0, rank).map((size) => evaluate(size, values));
    const index = wrapped((BigInt(status[FAULT_HIGH]) << 32n) | BigInt(status[FAULT_LOW]), types[axis]) - (fromEnd.includes(axis) ? sizes[axis] : 0n);
    const where = sizes.length > 1 ? `axis ${axis} of ` : "";
    throw new BoundsError(`${before}index ${index} is out of bounds for ${where}\`${array}\` with shape ${showShape(sizes)}${after}`);
  }
}
