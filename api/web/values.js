// Errors, types, and turning arguments into numbers and typed arrays.

class LanewiseError extends Error {
  get name() { return this.constructor.name; }
}
class ArgumentError extends LanewiseError {}
class CapabilityError extends LanewiseError {}
class DeviceError extends LanewiseError {}
class KernelError extends LanewiseError {}
class BoundsError extends KernelError {}

// f16 and bf16 travel as their bits.
const ARRAYS = {
  bool: Uint8Array, u8: Uint8Array, i8: Int8Array, u16: Uint16Array, i16: Int16Array,
  u32: Uint32Array, i32: Int32Array, u64: BigUint64Array, i64: BigInt64Array,
  f16: Uint16Array, bf16: Uint16Array, f32: Float32Array, f64: Float64Array,
};
const TYPE_OF_ARRAY = {
  Uint8Array: "u8", Uint8ClampedArray: "u8", Int8Array: "i8", Uint16Array: "u16", Int16Array: "i16",
  Uint32Array: "u32", Int32Array: "i32", BigUint64Array: "u64", BigInt64Array: "i64",
  Float16Array: "f16", Float32Array: "f32", Float64Array: "f64",
};
// Significant bits, and the exponents of the least and the greatest normal numbers.
const FLOATS = { f16: [11, -14, 15], bf16: [8, -126, 127], f32: [24, -126, 127], f64: [53, -1022, 1023] };

// How many u64 words each wide integer has.
const WIDE = { u128: 2, u256: 4 };

const bytesOf = (type) => 8 * WIDE[type] || (ARRAYS[type]?.BYTES_PER_ELEMENT ?? structOf(type).bytes);
const isSigned = (type) => type[0] === "i";
const widened = (type) => (bytesOf(type) >= 4 ? type : type in FLOATS ? "f32" : isSigned(type) ? "i32" : "u32");
const wrapped = (value, type) => (isSigned(type) ? BigInt.asIntN : BigInt.asUintN)(8 * bytesOf(type), value);
const isBuffer = (value) => typeof GPUBuffer === "function" && value instanceof GPUBuffer;
const typeOfArray = (value) => (ArrayBuffer.isView(value) ? TYPE_OF_ARRAY[value[Symbol.toStringTag]] : undefined);
const isData = (value) => isBuffer(value) || typeOfArray(value) !== undefined;
// The type of each buffer that a call returned. Its padding is ours to overwrite.
const ownBuffers = new WeakMap();
const isShaped = (value) => Array.isArray(value?.shape) && (isData(value.data) || Array.isArray(value.data));
const grouped = (number) => number.toLocaleString("en");
const showShape = (shape) => `(${shape.join(", ")}${shape.length === 1 ? "," : ""})`;
const describe = (value) =>
  typeof value === "object" || typeof value === "function" ? (value?.constructor?.name ?? "null")
  : typeof value === "string" ? "a string" : String(value);

/** numpy's safe casting. */
function holds(to, from) {
  if (to === from || to === "f64") return true;
  if (to === "bool" || (from in FLOATS && !(to in FLOATS))) return false;
  if (to in FLOATS || isSigned(to) !== isSigned(from)) return bytesOf(to) > bytesOf(from) && (to in FLOATS || isSigned(to));
  return bytesOf(to) >= bytesOf(from);
}

/** To the nearest value of `type`, ties to even. */
function rounded(value, type) {
  if (type === "f32") return Math.fround(value);
  if (type === "f64" || !Number.isFinite(value) || value === 0) return value;
  const [bits, least, greatest] = FLOATS[type];
  const field = Number(new BigUint64Array(Float64Array.of(Math.abs(value)).buffer)[0] >> 52n);
  const unit = 2 ** (Math.max(field - 1023, least) - bits + 1);
  const size = (Math.abs(value) / unit + 2 ** 52 - 2 ** 52) * unit;
  return Math.sign(value) * (size < 2 ** (greatest + 1) ? size : Infinity);
}

/** A float as a number, and anything else as a bigint. */
function scalar(value, type, what) {
  if (type === "bool" ? typeof value !== "boolean" : !["number", "bigint", "boolean"].includes(typeof value)) {
    throw new ArgumentError(`${what} must be ${type}, and ${describe(value)} is not one`);
  }
  if (type in FLOATS) {
    const result = rounded(Number(value), type);
    if (Number.isFinite(result) || (typeof value === "number" && !Number.isFinite(value))) return result;
    throw new ArgumentError(`${what} has a value too large for ${type}`);
  }
  if (typeof value === "number" && !Number.isSafeInteger(value)) {
    const advice = Number.isInteger(value) ? "may have lost digits; write it as a bigint" : "is not one";
    throw new ArgumentError(`${what} must be ${type}, and ${value} ${advice}`);
  }
  if (wrapped(BigInt(value), type) === BigInt(value)) return BigInt(value);
  const count = 1n << BigInt(8 * bytesOf(type)), least = isSigned(type) ? -count / 2n : 0n;
  throw new ArgumentError(`${what} is ${type}, which holds ${least} to ${least + count - 1n}, not ${value}`);
}

const wordsOf = (value, type) => Array.from({ length: WIDE[type] ?? 0 }, (_, k) => BigInt.asUintN(64, value >> BigInt(64 * k)));
const joined = (words) => words.reduceRight((total, word) => (total << 64n) | BigInt(word), 0n);

function toInts(words) {
  const data = words?.data ?? words, size = words?.shape?.at(-1);
  if (typeOfArray(data) !== "u64" || !Object.values(WIDE).includes(size) || data.length % size) {
    throw new ArgumentError("toInts takes a BigUint64Array with a shape whose last axis is 2 or 4");
  }
  return Array.from({ length: data.length / size }, (_, k) => joined(data.subarray(k * size, (k + 1) * size)));
}

/** A shader takes a wide integer word by word. */
function setValue(values, key, type, value) {
  values.set(key, value);
  wordsOf(value, type).forEach((word, k) => values.set(`${key}.${k}`, word));
}

/** An array argument of wide integers as their words. An Array holds values, and all else words. */
function wideArgument(value, type, isWritten, what) {
  const data = isShaped(value) ? value.data : value;
  if (Array.isArray(data) && !isWritten) {
    const spread = (item) => (Array.isArray(item) ? Array.from(item, spread) : wordsOf(scalar(item, type, what), type));
    const isFlat = !data.some(Array.isArray), words = isFlat ? spread(data).flat() : spread(data);
    value = isShaped(value) ? { data: words, shape: [...value.shape, WIDE[type]] } : words;
  } else if (!isBuffer(data) && typeOfArray(data) !== "u64") {
    throw new ArgumentError(`${what} is ${type}, so it must be a BigUint64Array of words${isWritten ? "" : " or an Array of bigints"}, not ${describe(data)}`);
  }
  const array = arrayArgument(value, "u64", isWritten, what);
  if (array.shape ? array.shape.at(-1) !== WIDE[type] : !isBuffer(data) && array.count % WIDE[type]) {
    throw new ArgumentError(`${what} is ${type}, so it must have ${WIDE[type]} words for each value, not the shape ${showShape(array.shape ?? [array.count])}`);
  }
  return array;
}

/** What the typed array of `type` holds for a value that `scalar` gave. */
function element(value, type) {
  if (type !== "f16" && type !== "bf16") return bytesOf(type) === 8 ? value : Number(value);
  const word = new Uint32Array(Float32Array.of(value).buffer)[0], size = Math.abs(value);
  if (type === "bf16") return word >>> 16;
  const normal = Number.isFinite(size) ? ((word & 0x7fffffff) >>> 13) - (112 << 10) : (word >>> 13) & 0x7fff;
  return ((word >>> 16) & 0x8000) | (size < 2 ** -14 ? size * 2 ** 24 : normal);
}

/** The value that an element of such an array stands for. */
function fromElement(bits, type) {
  if (type === "bf16") return new Float32Array(Uint32Array.of(bits << 16).buffer)[0];
  if (type !== "f16") return type === "bool" ? Boolean(bits) : bits;
  const field = (bits >> 10) & 31, fraction = bits & 1023;
  const size = field === 31 ? (fraction ? NaN : Infinity) : field ? (1024 + fraction) * 2 ** (field - 25) : fraction * 2 ** -24;
  return bits >> 15 ? -size : size;
}

function isExactly(data, type) {
  const own = typeOfArray(data);
  return own === type || (own !== undefined && own === TYPE_OF_ARRAY[ARRAYS[type].name]);
}

/** An array argument as flat data, and its shape if it came with one. */
function arrayArgument(value, type, isWritten, what) {
  let data = isShaped(value) ? value.data : value, shape = value?.shape, snapshot;
  if (Array.isArray(shape)) shape = shape.map((size) => (typeof size === "bigint" ? Number(size) : size));
  if ((ownBuffers.get(data) ?? type) !== type) throw new ArgumentError(`${what} must be ${type}, and this buffer holds ${ownBuffers.get(data)}`);
  if (Array.isArray(data) && !isWritten) {
    const nested = [];
    for (let level = [data]; level.length && Array.isArray(level[0]); level = level.flat()) {
      nested.push(level[0].length);
      if (level.some((row) => row?.length !== level[0].length)) throw new ArgumentError(`${what} is not a regular array`);
    }
    if (shape && nested.length > 1 && String(shape) !== String(nested)) throw new ArgumentError(`${what} has the shape ${showShape(nested)}, not ${showShape(shape)}`);
    shape ??= nested.length > 1 ? nested : undefined;
    data = ARRAYS[type].from([...data].flat(nested.length - 1), (x) => element(scalar(x, type, what), type));
  } else if (isExactly(data, type)) {
    // The upload comes after an await, when the caller may have changed it.
    if (!isWritten) snapshot = data.slice();
  } else if (!isBuffer(data)) {
    const own = typeOfArray(data), wanted = ARRAYS[type].name;
    if (isWritten) throw new ArgumentError(`${what} is written, so it must be exactly a ${wanted} or a GPUBuffer, not ${describe(data)}`);
    if (!own) throw new ArgumentError(`${what} must be a ${wanted}, an Array or a GPUBuffer, not ${describe(data)}`);
    if (!holds(type, own)) throw new ArgumentError(`${what} must be ${type}, and ${describe(data)} does not convert to that safely`);
    data = ARRAYS[type].from(data, (x) => element(scalar(x, type, what), type));
  }
  const room = isBuffer(data) ? Math.floor(data.size / bytesOf(type)) : data.length;
  if (shape === undefined) return { data, snapshot, type, what, count: room };
  const count = Array.isArray(shape) && shape.every((size) => Number.isSafeInteger(size) && size >= 0) ? product(shape) : -1;
  if (count < 0 || (isBuffer(data) ? count > room : count !== room)) {
    throw new ArgumentError(`${what} has ${grouped(room)} elements, which cannot have the shape ${JSON.stringify(shape)}`);
  }
  return { data, snapshot, type, what, count, shape };
}

function product(sizes) {
  return sizes.reduce((total, size) => total * Number(size), 1);
}

/** A number of the manifest, where they are text so that none loses digits. */
const parsed = (text, type) => (type in FLOATS ? Number(text) : BigInt(text));

/** As numpy prints a scalar. */
function show(value, type) {
  if (type === "bool") return value ? "True" : "False";
  if (!(type in FLOATS)) return String(value);
  if (!Number.isFinite(value)) return value > 0 ? "inf" : value < 0 ? "-inf" : "nan";
  let digits = 1;
  while (rounded(Number(value.toPrecision(digits)), type) !== value) digits++;
  const short = Number(value.toPrecision(digits)), size = Math.abs(short);
  if (size && (size < 1e-4 || size >= 1e16)) return short.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
  return (Object.is(value, -0) ? "-0" : String(short)) + (Number.isInteger(short) ? ".0" : "");
}

const COMPLEX = { c64: "f32", c128: "f64" };

function showComplex([real, imag], type) {
  const [first, second] = [real, imag].map((part) => show(part, COMPLEX[type]).replace(/\.0$/, ""));
  return Object.is(real, 0) ? `${second}j` : `(${first}${second[0] === "-" ? "" : "+"}${second}j)`;
}

/** A text for each of `parts`. The first part of a compound scalar has that of the whole. */
function showWholes(parts, types) {
  const left = [...parts];
  return types.flatMap((type) =>
    type in COMPLEX ? [showComplex(left.splice(0, 2), type), ""]
    : type in WIDE ? [String(joined(left.splice(0, WIDE[type]))), ...Array(WIDE[type] - 1).fill("")]
    : [show(left.shift(), type)]);
}
