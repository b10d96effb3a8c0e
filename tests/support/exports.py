"""Exports kernels, and calls them in Chromium with numpy's arrays."""

from base64 import b64decode, b64encode

import ml_dtypes
import numpy as np

import lanewise as lw

TYPED_ARRAYS = {
    "?": "Uint8Array",
    "u1": "Uint8Array",
    "i1": "Int8Array",
    "u2": "Uint16Array",
    "i2": "Int16Array",
    "f2": "Uint16Array",
    "u4": "Uint32Array",
    "i4": "Int32Array",
    "u8": "BigUint64Array",
    "i8": "BigInt64Array",
    "f4": "Float32Array",
    "f8": "Float64Array",
}
CLASSES = {np.dtype(code): name for code, name in TYPED_ARRAYS.items()}
CLASSES[np.dtype(ml_dtypes.bfloat16)] = "Uint16Array"
DTYPES = {name: np.dtype(code) for code, name in TYPED_ARRAYS.items() if code not in ("?", "f2")}
CALL = """async ([address, name, sent]) => {
    const module = await import(address);
    const receive = (x) =>
        Array.isArray(x) ? x.map(receive)
        : x?.integer ? BigInt(x.integer)
        : x?.isOne ? module[x.struct].view(Uint8Array.fromBase64(x.bytes)).get(0)
        : x?.struct ? { data: module[x.struct].view(Uint8Array.fromBase64(x.bytes)), shape: x.shape }
        : x?.typed ? { data: new globalThis[x.typed](Uint8Array.fromBase64(x.bytes).buffer), shape: x.shape }
        : x?.keywords ? Object.fromEntries(x.keywords.map(([key, value]) => [key, receive(value)]))
        : x;
    const send = (x, shape = x?.shape) =>
        Array.isArray(x) ? x.map((item) => send(item))
        : typeof x === "bigint" ? { integer: String(x) }
        : x?.field ? send(x.data, [-1])
        : ArrayBuffer.isView(x) ? { typed: x.constructor.name, bytes: new Uint8Array(x.buffer).toBase64(), shape }
        : x;
    const args = receive(sent);
    const after = () => args.map((x) => x?.data && send(x.data, x.shape));
    try {
        const result = await module[name](...args);
        return { result: send(result), after: after() };
    } catch (error) {
        return { error: error.name, message: error.message, after: after() };
    }
}"""


def sent(value, structs=()):
    """`structs` names the struct of each structured dtype."""
    if isinstance(value, np.void):
        return sent(np.asarray(value), structs) | {"isOne": True}
    if isinstance(value, np.ndarray) and value.dtype.names:
        data = b64encode(value.tobytes()).decode()
        return {"struct": structs[value.dtype], "bytes": data, "shape": list(value.shape)}
    if isinstance(value, np.ndarray) and value.dtype.kind == "c":
        value = np.stack([value.real, value.imag], axis=-1)
    if isinstance(value, np.ndarray):
        data = b64encode(value.tobytes()).decode()
        return {"typed": CLASSES[value.dtype], "bytes": data, "shape": list(value.shape)}
    if isinstance(value, list | tuple):
        return [sent(item, structs) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"integer": str(value)} if type(value) is int else value


def received(value):
    if isinstance(value, list):
        return tuple(map(received, value))
    if not isinstance(value, dict):
        return value
    if "integer" in value:
        return int(value["integer"])
    array = np.frombuffer(bytearray(b64decode(value["bytes"])), DTYPES[value["typed"]])
    return array.reshape(value["shape"] or -1)


class Exported:
    """Each attribute calls that export, and updates its arrays or raises as it did.

    An array of structs comes back as its bytes.
    """

    def __init__(self, browser, what, folder, structs=None, **consts):
        lw.export(what, folder, **consts)
        self._structs = structs or {}
        self._page, self._address = browser.page, browser.serve(folder) + "index.js"

    def __getattr__(self, name):
        def call(*args, **keywords):
            named = [{"keywords": sent(list(keywords.items()))}] * bool(keywords)
            reply = self._page.evaluate(
                CALL, [self._address, name, [*sent(args, self._structs), *named]]
            )
            for mine, theirs in zip(args, reply["after"], strict=False):
                if theirs and mine.tobytes() != received(theirs).tobytes():
                    mine[...] = received(theirs).view(mine.dtype).reshape(mine.shape)
            if "error" in reply:
                raise getattr(lw, reply["error"], AssertionError)(reply["message"])
            return received(reply["result"])

        return call

    def _script(self, body):
        """Runs JavaScript in which `m` is the module."""
        source = f"async (address) => {{ const m = await import(address); {body} }}"
        return self._page.evaluate(source, self._address)
