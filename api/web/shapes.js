// Works out a call's dimensions from its arrays, exactly, and checks that they agree.

const MAX_SIZE = 2n ** 31n - 2n ** 16n;

function floorDivide(a, b) {
  return b ? a / b - BigInt(a % b !== 0n && a < 0n !== b < 0n) : 0n;
}
const least = (a, b) => (a < b ? a : b);
const OPERATIONS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  floordiv: floorDivide,
  mod: (a, b) => (b ? a - floorDivide(a, b) * b : 0n),
  cdiv: (a, b) => -floorDivide(-a, b),
  min: least,
  max: (a, b) => (a < b ? b : a),
  // Counts are capped so that a wild argument gives a refused size, not a huge number.
  shl: (a, b) => (b < 0n ? 0n : a << least(b, 64n)),
  shr: (a, b) => a >> (b < 0n ? 64n : b),
  pow: (a, b) => (b < 0n ? 0n : a ** least(b, 64n + (b % 2n))),
};

/** A dimension is a number, a name or `[op, left, right]`. It is undefined until its names are known. */
function evaluate(dim, known) {
  if (!Array.isArray(dim)) return typeof dim === "string" ? known.get(dim) : BigInt(dim);
  const left = evaluate(dim[1], known), right = evaluate(dim[2], known);
  return left === undefined || right === undefined ? undefined : OPERATIONS[dim[0]](left, right);
}

const namesIn = (dim) => (Array.isArray(dim) ? dim.slice(1).flatMap(namesIn) : typeof dim === "string" ? [dim] : []);

function overflows(dim, known) {
  if (!Array.isArray(dim)) return false;
  const value = evaluate(dim, known);
  return wrapped(value, "i32") !== value || overflows(dim[1], known) || overflows(dim[2], known);
}

/** The one unknown name in `dim`, and the value that could give `size`, if + - * alone lead to it. */
function solve(dim, size, known) {
  while (Array.isArray(dim)) {
    const [op, left, right] = dim, isLeft = evaluate(left, known) === undefined;
    const number = evaluate(isLeft ? right : left, known);
    if (number === undefined) return undefined;
    if (op === "add") size -= number;
    else if (op === "sub") size = isLeft ? size + number : number - size;
    else if (op === "mul" && number) size = floorDivide(size, number);
    else return undefined;
    dim = isLeft ? left : right;
  }
  return typeof dim === "string" && !known.has(dim) ? [dim, size < 0n ? 0n : size] : undefined;
}

/** Adds every dimension to `known`, and gives each array in `arrays`, by parameter, its shape. */
function solveDimensions(call, arrays, known) {
  const origins = new Map(), equations = [];
  for (const [parameter, { shape, count, what, data }] of arrays) {
    if (shape && shape.length !== parameter.shape.length) {
      throw new ArgumentError(`${what} must have ${parameter.shape.length} ${parameter.shape.length === 1 ? "axis" : "axes"}, but it has shape ${showShape(shape)}`);
    }
    if (shape) equations.push(...parameter.shape.map((axis, k) => [parameter, axis, shape[k], 0]));
    // A buffer may be longer than its array, so its size is the last resort.
    else equations.push([parameter, parameter.shape.reduce((a, b) => ["mul", a, b]), count, isBuffer(data) ? 2 : 0]);
  }
  const order = ([, axis, , lateness]) => lateness + Array.isArray(axis);
  equations.sort((a, b) => order(a) - order(b));
  for (let progress = true; progress; ) {
    progress = equations.some(([parameter, axis, size]) => {
      const found = solve(axis, BigInt(size), known);
      return found && known.set(...found) && origins.set(found[0], parameter.name);
    });
  }
  for (const name of call.dimensions) {
    if (!known.has(name)) {
      throw new ArgumentError(
        name.includes(".")
          ? `\`${call.signature}\` cannot tell the size of \`${name.split(".")[0]}\`; pass that array as {data, shape}`
          : `no argument of \`${call.signature}\` fixes \`${name}\`; pass it, as in {${name}: 100}`,
      );
    }
    if (known.get(name) < 0n || known.get(name) > MAX_SIZE) {
      throw new ArgumentError(`\`${name}\` is ${grouped(known.get(name))}; a size is from 0 to ${grouped(MAX_SIZE)}`);
    }
  }
  for (const [parameter, array] of arrays) {
    const expected = shapeOf(parameter, known), count = product(expected);
    const wrong = parameter.shape.filter((_, k) =>
      array.shape ? array.shape[k] !== expected[k] : isBuffer(array.data) ? array.count < count : array.count !== count);
    if (wrong.length) {
      const reasons = [...new Set(wrong.flatMap(namesIn))].map((name) =>
        `${name} = ${known.get(name)}${origins.has(name) ? ` from \`${origins.get(name)}\`` : ""}`);
      const actual = array.shape || expected.length === 1 ? `shape ${showShape(array.shape ?? [array.count])}` : `${grouped(array.count)} elements`;
      throw new ArgumentError(
        `\`${parameter.text}\` of \`${call.name}\` must have shape ${showShape(expected)}` +
          `${reasons.length ? `, since ${reasons.join(" and ")}` : ""}, but it has ${actual}`,
      );
    }
    Object.assign(array, { shape: expected, count });
  }
}

function shapeOf(parameter, known) {
  const shape = parameter.shape.map((axis) => evaluate(axis, known));
  if (shape.every((size) => size >= 0n && size <= MAX_SIZE)) return shape.map(Number);
  throw new ArgumentError(`these arguments would give \`${parameter.text}\` the shape ${showShape(shape)}`);
}

/** Adds the program's arguments that follow from those in `values`. */
function addFormulas(program, values) {
  for (const { key, formula, text, isSize } of program.formulas) {
    const value = values.has(key) ? undefined : evaluate(formula, values);
    if (value === undefined) continue;
    const inRange = (isSize ? 0n : -MAX_SIZE) <= value && value <= MAX_SIZE;
    if (!inRange || overflows(formula, values)) {
      const problem = inRange ? "overflows an `int`" : `is ${grouped(value)}`;
      throw new ArgumentError(`\`${text}\` ${problem} in this call; a size is from 0 to ${grouped(MAX_SIZE)}`);
    }
    values.set(key, value);
  }
}
