// Structs, matrices and fixed arrays: as objects and Arrays, and as the bytes that kernels see.

const STRUCT_PREFIX = "struct ";
// Registered, so that an array from another exported module is known too.
const STRUCT_OF = Symbol.for("lanewise.struct");

const isStruct = (type) => typeof type === "string" && type.startsWith(STRUCT_PREFIX);
const structOf = (type) => MANIFEST.structs[type.slice(STRUCT_PREFIX.length)];
const isSequence = (value) => Array.isArray(value) || typeOfArray(value) !== undefined;
const isObject = (value) => typeof value === "object" && value !== null && !isSequence(value) && !isBuffer(value);
/** Whether it is an array of structs with a shape. A struct may have fields named `data` and `shape`. */
const isStructs = (value) => Boolean(value?.[STRUCT_OF]) || (Array.isArray(value?.shape) && (isBuffer(value.data) || Boolean(value.data?.[STRUCT_OF])));
const itemsOf = (type) => type.tuple ?? Array(type.size).fill(type.vector ?? type.items);
const depthOf = (value) => (Array.isArray(value) ? 1 + depthOf(value[0]) : 0);

/** The element of an array that holds values of `type`, and its last axes for each. */
function layoutOf(type) {
  if (typeof type === "string") return { own: type, axes: [] };
  const inner = layoutOf(type.vector ?? type.items);
  return { own: inner.own, axes: [type.size, ...inner.axes], wide: type.wide ?? inner.wide };
}

function sizeOf(type) {
  const { own, axes } = layoutOf(type);
  return product(axes) * bytesOf(own);
}

/** A default, as a caller would write it. */
function fromManifest(value, type) {
  if (isStruct(type)) return Object.fromEntries(structOf(type).fields.map((field, k) => [field.name, fromManifest(value[k], field.type)]));
  if (type.wide) return joined([value].flat());
  if (Array.isArray(value)) return itemsOf(type).map((item, k) => fromManifest(value[k], item));
  return type === "bool" ? value === "1" : parsed(value, type);
}

/** The value of each field, in order. A getter counts, but not what every object inherits. */
function fieldsIn(value, struct, what) {
  const names = struct.fields.map(({ name }) => name);
  if (!isObject(value) || value[STRUCT_OF]) throw new ArgumentError(`${what} must be a ${struct.name}: an object with ${names.join(", ")}, not ${describe(value)}`);
  const extra = Object.keys(value).find((key) => !names.includes(key));
  if (extra !== undefined) throw new ArgumentError(`${struct.name} has no field \`${extra}\`, which ${what} gives; it has ${names.join(", ")}`);
  return struct.fields.map((field) => {
    const given = field.name in Object.prototype && !Object.hasOwn(value, field.name) ? undefined : value[field.name];
    if (given == null && !("default" in field)) throw new ArgumentError(`${what} lacks the field \`${field.name}\` of \`${struct.name}\``);
    return given ?? fromManifest(field.default, field.type);
  });
}

/** Its rows, if it is all the elements of a matrix in one list. */
function inRows(value, type) {
  const { axes, wide } = layoutOf(type), count = product(wide && !typeOfArray(value) ? axes.slice(0, -1) : axes), each = count / type.size;
  if (!isSequence(value) || value.length !== count || isSequence(value[0]) || !type.items || typeof type.items === "string") return value;
  const rows = Array.from({ length: type.size }, (_, k) => value.slice(k * each, (k + 1) * each));
  return !type.items.wide ? rows : typeOfArray(value) ? rows.map(joined) : value;
}

/** Checks a value, and calls `visit(key, offset, type, number)` for each scalar in it. */
function eachScalar(type, value, what, visit, key = "", offset = 0) {
  if (isStruct(type)) {
    const struct = structOf(type), given = fieldsIn(value, struct, what);
    struct.fields.forEach((field, k) =>
      eachScalar(field.type, given[k], `the field \`${field.name}\` of ${what}`, visit, `${key}.${field.name}`, offset + field.offset));
  } else if (typeof type === "string" || type.wide) {
    visit(key, offset, type.wide ?? type, scalar(value, type.wide ?? type, what));
  } else {
    const items = itemsOf(type), given = type.tuple ? value : value?.[STRUCT_OF] ? [...value] : inRows(value, type);
    if (typeof given !== "object" || given?.length !== items.length) throw new ArgumentError(`${what} must be a sequence of ${items.length} values`);
    const stride = type.tuple ? 0 : sizeOf(items[0]);
    items.forEach((item, k) => eachScalar(item, given[k], what, visit, `${key}.${k}`, offset + k * stride));
  }
}

/** Sets the launch's values that carry an argument. */
function setScalars(values, key, type, value, what) {
  eachScalar(type, value, what, (key, _, type, number) => setValue(values, key, type, number), key);
}

const ACCESSORS = Object.fromEntries(Object.entries(ARRAYS).map(([type, { name }]) =>
  [type, { get: DataView.prototype[`get${name.slice(0, -5)}`], set: DataView.prototype[`set${name.slice(0, -5)}`] }]));

function pack(view, offset, type, value, what) {
  const store = (_, at, type, number) =>
    type in WIDE ? wordsOf(number, type).forEach((word, k) => view.setBigUint64(at + 8 * k, word, true))
    : ACCESSORS[type].set.call(view, at, element(number, type), true);
  eachScalar(type, value, what, store, "", offset);
}

function unpack(view, offset, type) {
  if (isStruct(type)) return Object.fromEntries(structOf(type).fields.map((field) => [field.name, unpack(view, offset + field.offset, field.type)]));
  if (typeof type === "string") return fromElement(ACCESSORS[type].get.call(view, offset, true), type);
  const stride = sizeOf(type) / type.size, items = itemsOf(type).map((item, k) => unpack(view, offset + k * stride, item));
  return type.wide ? joined(items) : items;
}

/** Zeros. Structs are held as their bytes. */
const newData = (type, count) => (isStruct(type) ? new Uint8Array(count * bytesOf(type)) : new ARRAYS[type](count));

/** The data of an array that has `count` copies of the bytes of one value. */
function repeated(bytes, type, count) {
  const data = newData(type, (count * bytes.length) / bytesOf(type)), all = new Uint8Array(data.buffer);
  if (count) all.set(bytes);
  for (let done = bytes.length; done < all.length; done *= 2) all.copyWithin(done, 0, done);
  return data;
}

function packed(type, value, what) {
  const view = new DataView(new ArrayBuffer(sizeOf(type)));
  pack(view, 0, type, value, what);
  return new Uint8Array(view.buffer);
}

function checkedShape(shape, what) {
  if (Array.isArray(shape) && shape.every((size) => Number.isSafeInteger(size) && size >= 0)) return Object.freeze([...shape]);
  throw new ArgumentError(`${what} takes a shape of whole numbers, not ${Array.isArray(shape) ? showShape(shape.map(describe)) : describe(shape)}`);
}

/** Structs side by side in `data`, as kernels read them. An index counts through all axes. */
class StructArray {
  #type;
  #view;

  constructor(type, data, shape) {
    this.#type = type;
    this.#view = new DataView(data.buffer, data.byteOffset, data.byteLength);
    Object.freeze(Object.assign(this, { data, shape, length: product(shape) }));
  }

  get [STRUCT_OF]() { return structOf(this.#type); }

  #offsetOf(index) {
    if (Number.isInteger(index) && index >= 0 && index < this.length) return index * bytesOf(this.#type);
    throw new ArgumentError(`index ${describe(index)} is out of bounds for ${grouped(this.length)} of ${this[STRUCT_OF].name}`);
  }

  get(index) { return unpack(this.#view, this.#offsetOf(index), this.#type); }

  set(index, value) { this.data.set(packed(this.#type, value, "the new value"), this.#offsetOf(index)); }

  *[Symbol.iterator]() {
    for (let k = 0; k < this.length; k++) yield this.get(k);
  }

  field(...path) {
    let type = this.#type, offset = 0;
    for (const name of path) {
      const struct = isStruct(type) ? structOf(type) : undefined, field = struct?.fields.find((field) => field.name === name);
      if (!field) throw new ArgumentError(`${struct?.name ?? "an array or a number"} has no field \`${String(name)}\`${struct ? `; it has ${struct.fields.map(({ name }) => name).join(", ")}` : ""}`);
      [type, offset] = [field.type, offset + field.offset];
    }
    const { own } = layoutOf(type), { buffer, byteOffset, byteLength } = this.data, size = bytesOf(own);
    if (isStruct(own)) throw new ArgumentError(`\`field\` takes the names that lead to numbers, and these lead to ${structOf(own).name}`);
    if (byteOffset % size) throw new ArgumentError(`a ${ARRAYS[own].name} cannot start at byte ${byteOffset} of its buffer`);
    return { data: new ARRAYS[own](buffer, byteOffset, byteLength / size), offset: offset / size, stride: bytesOf(this.#type) / size };
  }
}

function structsFrom(list, type, what) {
  const shape = [];
  let level = [list];
  for (; level.length && Array.isArray(level[0]); level = level.flatMap((row) => [...row])) {
    shape.push(level[0].length);
    if (level.some((row) => !Array.isArray(row) || row.length !== level[0].length)) throw new ArgumentError(`${what} is not a regular array`);
  }
  const data = newData(type, level.length), view = new DataView(data.buffer);
  level.forEach((value, k) => pack(view, k * bytesOf(type), type, value, `item ${k} of ${what}`));
  return new StructArray(type, data, Object.freeze(shape));
}

/** What the module exports for a struct. */
function exportedStruct(key) {
  const type = STRUCT_PREFIX + key, { name, bytes, fields } = structOf(type);
  return Object.freeze({
    byteLength: bytes,
    offsets: Object.freeze(Object.fromEntries(fields.map((field) => [field.name, field.offset]))),
    zeros(...sizes) {
      const shape = checkedShape(sizes, `${name}.zeros`);
      return new StructArray(type, newData(type, product(shape)), shape);
    },
    from(list) {
      if (!list?.[Symbol.iterator]) throw new ArgumentError(`${name}.from takes a list of objects, not ${describe(list)}`);
      return structsFrom([...list], type, "the list");
    },
    view(source, shape) {
      const isBytes = ArrayBuffer.isView(source) || /^(Shared)?ArrayBuffer$/.test(source?.[Symbol.toStringTag]);
      if (!isBytes) throw new ArgumentError(`${name}.view takes an ArrayBuffer or a typed array, not ${describe(source)}`);
      if (!shape && source.byteLength % bytes) throw new ArgumentError(`a ${name} takes ${bytes} bytes, and ${grouped(source.byteLength)} is no multiple of that; give a shape`);
      shape = checkedShape(shape ?? [source.byteLength / bytes], `${name}.view`);
      const needed = product(shape) * bytes;
      if (needed > source.byteLength) throw new ArgumentError(`${name} with the shape ${showShape(shape)} takes ${grouped(needed)} bytes, and there are ${grouped(source.byteLength)}`);
      return new StructArray(type, new Uint8Array(source.buffer ?? source, source.byteOffset, needed), shape);
    },
  });
}

/** As `arrayArgument`, for an array of structs. */
function structArgument(value, type, isWritten, what) {
  const struct = structOf(type), given = value?.[STRUCT_OF] ? value : isStructs(value) || isShaped(value) ? value.data : value;
  if (isBuffer(given)) return arrayArgument(value, type, isWritten, what);
  const whole = Array.isArray(given) && !isWritten ? structsFrom(given, type, what) : given, held = whole?.[STRUCT_OF];
  if (!held) {
    const forms = isWritten ? `is written, so it must be a GPUBuffer or come from` : `must be an Array of objects or a GPUBuffer, or come from`;
    throw new ArgumentError(`${what} ${forms} ${struct.name}.zeros, .from or .view, not ${describe(given)}`);
  }
  if (held.layout !== struct.layout) throw new ArgumentError(`${what} must hold ${struct.name}${struct.layout}, not ${held.name}${held.layout}`);
  // As with a typed array, one axis says only how many there are.
  const shape = given !== value ? checkedShape(value.shape, what) : whole.shape.length === 1 ? undefined : whole.shape;
  if (shape && product(shape) !== whole.length) throw new ArgumentError(`${what} has ${grouped(whole.length)} elements, which cannot have the shape ${showShape(shape)}`);
  const snapshot = isWritten || whole !== given ? undefined : whole.data.slice();
  return { data: whole.data, whole, snapshot, type, what, count: whole.length, shape };
}

/** Any array argument, whose elements are `own`, or the words of `wide`. */
function readArray(value, { own, wide }, isWritten, what) {
  if (value?.[STRUCT_OF] && !isStruct(own)) throw new ArgumentError(`${what} must be ${wide ?? own}, not an array of ${value[STRUCT_OF].name}`);
  return (wide ? wideArgument : isStruct(own) ? structArgument : arrayArgument)(value, wide ?? own, isWritten, what);
}
