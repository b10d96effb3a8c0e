// Checks a call's arguments, and runs its steps. Nothing is written until all are checked.

// The callers' arrays that unfinished calls will still read or write.
const claims = new Set();

function exported(name) {
  const variants = MANIFEST.exports[name].variants;
  const call = async (...args) => {
    const given = bindArguments(variants[0], args);
    const variant = chooseVariant(variants, given);
    const prepare = { kernel: prepareKernel, function: prepareFunction, graph: prepareGraph }[variant.kind];
    const mine = claim(variant, given);
    try {
      return await execute(await prepare(variant, given));
    } finally {
      for (const each of mine) claims.delete(each);
    }
  };
  return Object.defineProperty(call, "name", { value: name });
}

function claim(call, given) {
  const dataIn = (value, type) =>
    type.tuple && Array.isArray(value) ? type.tuple.flatMap((item, k) => dataIn(value[k], item)) : [value?.data?.[STRUCT_OF] ? value.data.data : isShaped(value) ? value.data : value].filter(isData);
  const wanted = call.parameters.flatMap(({ name, type, kind }) =>
    dataIn(given.get(name), type).map((data) => ({ name, data, isWritten: kind.endsWith("Out") })));
  const busy = wanted.find((mine) => [...claims].some((other) => (mine.isWritten || other.isWritten) && overlap(mine, other)));
  if (busy) throw new ArgumentError(`\`${busy.name}\` of \`${call.name}\` is in use by an earlier call; await that one first`);
  const kept = wanted.filter(({ data, isWritten }) => isWritten || isBuffer(data));
  for (const each of kept) claims.add(each);
  return kept;
}

/** A last plain object holds keywords. In the place of a struct, it must have a key that only a keyword can be. */
function bindArguments(call, args) {
  const last = args.at(-1), isPlain = typeof last === "object" && last && [Object.prototype, null].includes(Object.getPrototypeOf(last));
  const names = call.parameters.map((p) => p.name), keywords = [...names, ...call.dimensions, ...Object.keys(call.types)];
  const place = call.parameters[args.length - 1], fields = place?.kind === "scalar" && isStruct(place.type) && structOf(place.type).fields;
  const isOnlyKeyword = (key) => keywords.includes(key) && !fields.some(({ name }) => name === key);
  const isKeywords = isPlain && !isShaped(last) && !isStructs(last) && (!fields || Object.keys(last).some(isOnlyKeyword));
  const positional = isKeywords ? args.slice(0, -1) : args;
  if (positional.length > names.length) {
    throw new ArgumentError(`\`${call.signature}\` takes ${names.length} argument${names.length === 1 ? "" : "s"}, and ${positional.length} were given`);
  }
  const given = new Map(positional.map((value, k) => [names[k], value]).filter(([, value]) => value != null));
  for (const [name, value] of Object.entries(isKeywords ? last : {})) {
    if (given.has(name)) throw new ArgumentError(`\`${name}\` of \`${call.name}\` is given twice`);
    if (!keywords.includes(name)) {
      throw new ArgumentError(`\`${call.name}\` has no parameter \`${name}\`; its signature is \`${call.signature}\``);
    }
    if (value != null) given.set(name, value);
  }
  const missing = call.parameters.find((p) => !given.has(p.name) && p.kind !== "Out" && !("default" in p));
  if (missing) throw new ArgumentError(`\`${missing.name}\` is missing in the call of \`${call.signature}\``);
  return given;
}

/** A type variable follows its keyword, or the typed arrays that have it. */
function chooseVariant(variants, given) {
  const named = variants.filter(({ types }) => Object.keys(types).every((name) => (given.get(name) ?? types[name]) === types[name]));
  if (named.length === 1) return named[0];
  const { name, types, parameters } = variants[0];
  const dataOf = ({ name }) => (isShaped(given.get(name)) ? given.get(name).data : given.get(name));
  const choices = Object.keys(types).map((T) => `${T} is ${[...new Set(variants.map((v) => v.types[T]))].join(" or ")}`).join(", and ");
  const isSaid = (T) => given.has(T) || parameters.some((p) => p.variable === T && typeOfArray(dataOf(p)));
  const unsaid = Object.keys(types).find((T) => !isSaid(T));
  if (unsaid) throw new ArgumentError(`no typed array says what \`${unsaid}\` of \`${name}\` is; pass it, as in {${unsaid}: "${types[unsaid]}"}`);
  const isOpen = (T) => !given.has(T) && variants.some((v) => v.types[T] in WIDE) && new Set(variants.map((v) => v.types[T])).size > 1;
  const unclear = parameters.find((p) => p.variable && isOpen(p.variable) && typeOfArray(dataOf(p)) === "u64");
  if (unclear) throw new ArgumentError(`\`${unclear.name}\` of \`${name}\` may be the words of wide integers; say what \`${unclear.variable}\` is, where ${choices}`);
  const fitting = (fits) => named.find((variant) =>
    variant.parameters.every((p) => !p.variable || !typeOfArray(dataOf(p)) || fits(variant.types[p.variable], typeOfArray(dataOf(p)), p)));
  const found = fitting((to, from) => to === from) ?? fitting((to, from) => COMPLEX[to] === from)
    ?? fitting((to, from, p) => (p.kind.endsWith("Out") ? to === from : to in ARRAYS && holds(to, from)));
  if (found) return found;
  throw new ArgumentError(`these arguments do not suit \`${name}\`, where ${choices}`);
}

const argumentOf = (parameter, given) => given.get(parameter.name) ?? fromManifest(parameter.default, parameter.type);

/** The scalars, as a launch's values, and the arrays by parameter. */
function readArguments(call, given) {
  const values = new Map(), arrays = new Map();
  for (const name of call.dimensions) {
    if (given.has(name)) values.set(name, scalar(given.get(name), "i64", `\`${name}\` of \`${call.name}\``));
  }
  for (const parameter of call.parameters) {
    const { name, kind, type, wide } = parameter, what = `\`${name}\` of \`${call.name}\``;
    if (kind === "scalar") setScalars(values, name, type, argumentOf(parameter, given), what);
    else if (given.has(name)) arrays.set(parameter, { ...readArray(given.get(name), { own: type, wide }, kind !== "array", what), kind });
  }
  solveDimensions(call, arrays, values);
  return { values, arrays };
}

const newArray = (type, shape, what) => ({ type, shape, what, count: product(shape), kind: "Out" });

async function prepareKernel(call, given) {
  const program = MANIFEST.programs[call.program], { values, arrays } = readArguments(call, given);
  const slots = new Map(call.parameters.filter((p) => p.kind !== "scalar").map((p) =>
    [p.name, arrays.get(p) ?? newArray(p.type, shapeOf(p, values), `\`${p.name}\` of \`${call.name}\``)]));
  const schedule = call.schedule && (await runSchedule(call.program, call.schedule, values));
  if (!schedule) addFormulas(program, values);
  if (call.setup) {
    await runSetup(call.setup, values);
    addFormulas(program, values);
  }
  for (const { slot, name, type, shape } of program.arrays) {
    if (!slots.has(slot)) slots.set(slot, newArray(type, shape.map((size) => Number(evaluate(size, values))), `\`${name}\``));
  }
  const results = call.parameters.filter((p) => p.kind === "Out").map((p) => slots.get(p.name));
  return { arrays: [...slots.values()], steps: [{ file: call.program, values, slots, schedule, cleared: [] }], results: results.length > 1 ? results : results[0] };
}

/** The kernel's code between its loops runs on the device too, so that its arithmetic is the same. */
async function runSetup({ program, binds }, values) {
  const result = newArray("u32", [binds.reduce((total, { type }) => total + 2 * (WIDE[type] ?? 1), 1)], "the setup's result"), slots = new Map([["<bound>", result]]);
  const words = await execute({ arrays: [result], steps: [{ file: program, values, slots, cleared: [] }], results: result });
  readScalars(words, 0, binds.map(({ type }) => type)).forEach((value, k) => setValue(values, binds[k].key, binds[k].type, value));
}

/** Whether a function's argument is one value of `type`, rather than an array of them. */
function isOneValue(value, type) {
  const { own, axes, wide } = layoutOf(type), sizes = wide ? axes.slice(0, -1) : axes;
  if (!Array.isArray(value)) return typeof value !== "object" || (isStruct(type) && isObject(value) && !isStructs(value));
  if (depthOf(value) === 1 && (!isStruct(own) || sizes.length)) return sizes.length > 0 && value.length === product(sizes);
  return depthOf(value) === sizes.length && value.length === sizes[0];
}

/** Its arrays have one length, and a scalar stands for that many copies. */
function prepareFunction(call, given) {
  const slots = new Map();
  const visit = (slot, type, value, what, isResult) => {
    if (type.tuple) {
      if (value != null && value.length !== type.tuple.length) throw new ArgumentError(`${what} must be a sequence of ${type.tuple.length} values`);
      return type.tuple.map((item, k) => visit(`${slot}.${k}`, item, value?.[k], what, isResult));
    }
    const layout = layoutOf(type), { own, axes, wide } = layout, isSingle = !isResult && isOneValue(value, type);
    const array = isSingle ? { type: own, what, single: packed(type, value, what) }
      : isResult && value == null ? { type: own, what }
      : readArray(value, layout, isResult, what);
    slots.set(slot, Object.assign(array, { kind: isResult ? "Out" : "array", axes, isWide: Boolean(wide) }));
    return array;
  };
  let results;
  for (const p of call.parameters) {
    const what = `\`${p.name}\` of \`${call.name}\``;
    if (p.kind === "Out") results = visit("<out>", p.type, given.get(p.name), what, true);
    else visit(p.name, p.type, argumentOf(p, given), what, false);
  }
  results ??= visit("<out>", call.result, undefined, `the result of \`${call.name}\``, true);
  const arrays = [...slots.values()], sized = arrays.filter((array) => array.data);
  const outer = ({ shape, count, axes }) => (shape ? shape.slice(0, Math.max(shape.length - axes.length, 0)) : [count / product(axes)]);
  const shape = sized.length ? outer(sized.find((array) => array.shape) ?? sized[0]) : [], count = product(shape);
  const isWrong = (array) => array.count !== count * product(array.axes) || (array.shape && String(array.shape) !== String([...shape, ...array.axes]));
  if (!Number.isInteger(count) || sized.some(isWrong)) {
    const listed = sized.map((array) => `${array.what.split(" ")[0]} ${showShape(array.shape ?? [array.count])}`);
    const units = sized.some(({ axes }) => axes.length > 1) ? "matrices or fixed arrays" : "vectors";
    throw new ArgumentError(`the arrays given to \`${call.name}\` must have one shape, in whole ${units}: ${listed.join(", ")}`);
  }
  for (const array of arrays) {
    const { single, axes, type, isWide } = array;
    Object.assign(array, { count: count * product(axes), shape: [...shape, ...axes], isScalar: !sized.length && axes.length === Number(isWide) });
    if (single) array.data = repeated(single, type, count);
  }
  const values = new Map([["<count>", BigInt(count)]]);
  return { arrays, steps: [{ file: call.program, values, slots, cleared: [] }], results };
}

async function prepareGraph(call, given) {
  const { values: scalars, arrays: byParameter } = readArguments(call, given);
  for (const { name, type, only } of call.parameters) {
    if (only === undefined) continue;
    eachScalar(type, fromManifest(only, type), name, (key, _, own, number) => {
      if (Object.is(scalars.get(key), number)) return;
      throw new ArgumentError(`\`${call.name}\` was exported for \`${key}\` = ${key === name ? only : show(number, own)} alone`);
    }, name);
  }
  const arrays = call.arrays.map(({ parameter, type, shape, base64 }) => {
    if (parameter) return byParameter.get(call.parameters.find((p) => p.name === parameter));
    const data = base64 && Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    return { ...newArray(type, shape, `an array of \`${call.name}\``), ...(data && { data, kind: "array" }) };
  });
  const steps = call.steps.map((step) => {
    const slots = new Map(Object.entries(step.arrays).map(([slot, position]) => [slot, arrays[position]]));
    const values = new Map();
    for (const { key, type, value, parameter } of step.values) {
      const given = type === "bool" ? scalars.get(parameter) === 1n : scalars.get(parameter);
      setValue(values, key, type, parameter ? scalar(given, type, `\`${parameter}\` of \`${call.name}\``) : parsed(value, type));
    }
    return { file: step.program, values, slots, cleared: step.cleared.map((slot) => slots.get(slot)) };
  });
  for (const [k, { program, schedule }] of call.steps.entries()) {
    if (schedule) steps[k].schedule = await runSchedule(program, schedule, steps[k].values);
  }
  const resultOf = (tree) => (Array.isArray(tree) ? tree.map(resultOf) : (arrays[tree] ?? undefined));
  for (const array of arrays) array.isScalar = !array.shape.length;
  return { arrays, steps, results: resultOf(call.results), mustBeApart: true };
}

function overlap({ data: a }, { data: b }) {
  if (!a || !b || isBuffer(a) || isBuffer(b)) return Boolean(a) && a === b;
  return a.buffer === b.buffer && a.byteOffset < b.byteOffset + b.byteLength && b.byteOffset < a.byteOffset + a.byteLength;
}

function checkLimits(gpu, arrays, steps) {
  const limit = Math.min(gpu.limits.maxStorageBufferBindingSize, gpu.limits.maxBufferSize);
  for (const { what, bytes, count } of arrays) {
    if (padded(bytes) > limit) throw new CapabilityError(`${what} takes ${grouped(bytes)} bytes, and this device binds at most ${grouped(limit)}`);
    if (count > MAX_SIZE) throw new CapabilityError(`${what} takes ${grouped(count)} elements, and the limit is ${grouped(MAX_SIZE)}`);
  }
  for (const { file, values, schedule } of steps) {
    if (!schedule) checkExtents(MANIFEST.programs[file].entries, values);
  }
}

function checkExtents(entries, values) {
  for (const { name, extents } of entries) {
    const count = product(extents.map((extent) => OPERATIONS.max(evaluate(extent, values), 0n)));
    if (count > MAX_SIZE) throw new CapabilityError(`\`${name}\` has ${grouped(count)} indices, and the limit is ${grouped(MAX_SIZE)}`);
  }
}

/** Whether kernels can use a caller's buffer as it is. If not, they work on a copy. */
function bindsDirectly(array, written) {
  const { data, bytes, kind, what } = array, { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  const isSafe = kind === "array" ? !written.some((other) => overlap(array, other)) : bytes % PADDING === 0 || ownBuffers.has(data);
  const isDirect = isSafe && data.size >= padded(bytes);
  const usage = (isDirect ? STORAGE : COPY_SRC) | (kind === "Out" || (kind !== "array" && !isDirect) ? COPY_DST : 0);
  if ((data.usage & usage) !== usage || data.mapState !== "unmapped" || data.size < inWords(bytes)) {
    throw new ArgumentError(`${what} must be unmapped, have usage STORAGE | COPY_SRC | COPY_DST, and hold ${grouped(inWords(bytes))} bytes`);
  }
  return isDirect;
}

async function execute({ arrays, steps, results, mustBeApart, onLine }) {
  const written = arrays.filter((array) => array.data && array.kind !== "array");
  for (const array of written) {
    const other = (mustBeApart ? arrays : written).find((other) => other !== array && overlap(array, other));
    if (other) throw new ArgumentError(`${array.what} is written, so it must not overlap ${other.what}`);
  }
  const gpu = await device(), resident = arrays.some((array) => isBuffer(array.data));
  for (const array of arrays) array.bytes = array.count * bytesOf(array.type);
  checkLimits(gpu, arrays, steps);
  for (const array of arrays) array.isDirect = isBuffer(array.data) && bindsDirectly(array, written);
  const pipelines = await Promise.all(steps.map(({ file }) => pipelinesOf(gpu, file)));

  const batch = new Batch(gpu, onLine), returned = new Set([results].flat(Infinity));
  const place = ({ data, snapshot, bytes, kind, isDirect }) => {
    if (!isBuffer(data)) return data && kind !== "Out" ? batch.upload(snapshot ?? data) : batch.allocate(bytes);
    const buffer = isDirect ? data : batch.allocate(bytes);
    if (!isDirect && kind !== "Out") batch.copy(data, buffer, bytes);
    if (isDirect && kind === "Out") batch.encoder.clearBuffer(data, 0, inWords(bytes));
    return buffer;
  };
  const deliver = (array) => {
    const { data, buffer, bytes, type, shape } = array;
    if (isBuffer(data)) return array.isDirect || batch.copy(buffer, data, bytes);
    if (!data && resident) ownBuffers.set((array.data = buffer), type);
    else {
      const into = (array.data ??= newData(type, array.count));
      batch.download(buffer, bytes, (got) => new Uint8Array(into.buffer, into.byteOffset, bytes).set(got));
    }
    if (!data) Object.defineProperty(array.data, "shape", { value: shape, configurable: true });
    if (array.data === buffer) batch.owned.delete(buffer);
  };
  await batch.run(() => {
    for (const array of arrays) array.buffer = place(array);
    steps.forEach(({ file, values, slots, cleared, schedule }, k) => {
      for (const { buffer, bytes } of cleared) batch.encoder.clearBuffer(buffer, 0, inWords(bytes));
      const buffers = [...slots].map(([slot, array]) => [slot, [array.buffer, array.bytes]]);
      if (schedule) launchSteps(batch, MANIFEST.programs[file], pipelines[k], values, buffers, schedule);
      else batch.launch(MANIFEST.programs[file], pipelines[k], values, buffers);
    });
    arrays.filter((array) => array.kind !== "array" && (array.data || returned.has(array))).forEach(deliver);
  });
  const structsOf = ({ type, data, shape, isScalar, whole = new StructArray(type, data, Object.freeze(shape)) }) => (isScalar && !resident ? whole.get(0) : whole);
  const unwrapped = (tree) =>
    Array.isArray(tree) ? tree.map(unwrapped)
    : isStruct(tree?.type) && !isBuffer(tree.data) ? structsOf(tree)
    : !tree?.isScalar || resident ? tree?.data
    : tree.isWide ? joined(tree.data)
    : fromElement(tree.data[0], tree.type);
  return unwrapped(results);
}

const lanewise = Object.freeze({
  device, useDevice, toInts, LanewiseError, ArgumentError, CapabilityError, DeviceError, KernelError, BoundsError,
});
