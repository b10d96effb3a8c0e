"""The instructions for loads, stores, atomics and barriers."""

from lanewise.base.errors import Code, error
from lanewise.emit.resources import functions_of
from lanewise.emit.spirv.binary import Id
from lanewise.emit.spirv.body import Body
from lanewise.emit.spirv.codes import Capability, Glsl, Op, Scope, Semantics
from lanewise.emit.spirv.declarations import STORAGE_OF
from lanewise.ir.callgraph import users_span
from lanewise.ir.nodes import Buffer, Inst, Space, walk
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.types import BOOL, U32, element_of

_ATOMICS = {
    "atomic_load": Op.AtomicLoad,
    "atomic_exchange": Op.AtomicExchange,
    "atomic_add": Op.AtomicIAdd,
    "atomic_sub": Op.AtomicISub,
    "atomic_and": Op.AtomicAnd,
    "atomic_or": Op.AtomicOr,
    "atomic_xor": Op.AtomicXor,
    "atomic_min": Op.AtomicUMin,
    "atomic_max": Op.AtomicUMax,
}
_SIGNED_ATOMICS = _ATOMICS | {"atomic_min": Op.AtomicSMin, "atomic_max": Op.AtomicSMax}


def barrier(body: Body, orders_storage: bool) -> None:
    semantics = Semantics.AcquireRelease | Semantics.WorkgroupMemory
    semantics |= Semantics.UniformMemory if orders_storage else 0
    group = body.types.word(Scope.Workgroup)
    body.do(Op.ControlBarrier, group, group, body.types.word(semantics))


def write(body: Body, inst: Inst) -> Id | None:
    buffer: Buffer = inst.attr.buffer
    if inst.op == "clear":
        zeros = body.types.zero(body.types.array(buffer.element, buffer.fixed_size))
        body.do(Op.Store, body.module.arrays[buffer], zeros)
        return None
    indices = 2 if OPS[inst.op].has(Trait.PART) else 1
    place = _place(body, buffer, *inst.args[:indices])
    operands = list(map(body.use, inst.args[indices:]))
    match inst.op:
        case "load" | "load_part":
            return body.compute(Op.Load, inst.type, place)
        case "store" | "store_part":
            body.do(Op.Store, place, *operands)
            return None
        case "uniform":
            # Every store is seen before the load, and none is made until all lanes have loaded.
            barrier(body, orders_storage=False)
            value = body.compute(Op.Load, inst.type, place)
            barrier(body, orders_storage=False)
            return value
    return _atomic(body, inst, place, operands)


def _place(body: Body, buffer: Buffer, index: Inst, component: Inst | None = None) -> Id:
    """A pointer to an element, or to one component of it."""
    types = body.types
    path = [types.word(0)] if buffer.space is Space.STORAGE else []
    checks_bounds = body.module.options.checks_bounds
    path.append(body.use(index) if checks_bounds else _clamped(body, buffer, index))
    path += [body.use(component)] if component else []
    pointee = element_of(buffer.element) if component else buffer.element
    pointer = types.pointer(STORAGE_OF[buffer.space], types.of(pointee))
    return body.compute(Op.AccessChain, pointer, body.module.arrays[buffer], *path)


def _clamped(body: Body, buffer: Buffer, index: Inst) -> Id:
    """Keeps an unchecked index inside its array, as WGSL does and Vulkan does not."""
    value, types = body.use(index), body.types
    if buffer.space is Space.STORAGE:
        length = body.compute(Op.ArrayLength, U32, body.module.arrays[buffer], 0)
        last = body.compute(Op.ISub, U32, length, types.word(1))
    elif index.is_constant and 0 <= index.attr < buffer.fixed_size:
        return value
    else:
        last = types.word(buffer.fixed_size - 1)
    unsigned = value if index.type is U32 else body.compute(Op.Bitcast, U32, value)
    return body.compute(Glsl.UMin, U32, unsigned, last)


def _atomic(body: Body, inst: Inst, place: Id, operands: list[Id]) -> Id | None:
    buffer: Buffer = inst.attr.buffer
    element, capabilities = element_of(buffer.element), body.binary.capabilities
    scope = body.types.word(Scope.Device if buffer.space is Space.STORAGE else Scope.Workgroup)
    relaxed = body.types.word(Semantics.Relaxed)
    if element.bits == 64:
        capabilities.add(Capability.Int64Atomics)
    if inst.op == "atomic_store":
        body.do(Op.AtomicStore, place, scope, relaxed, *operands)
        return None
    if inst.op == "weak_cas":
        expected, value = operands
        old = body.compute(
            Op.AtomicCompareExchange, element, place, scope, relaxed, relaxed, value, expected
        )
        return _outcome(body, inst, old, expected)
    code = (_SIGNED_ATOMICS if element.kind == "i" else _ATOMICS)[inst.op]
    if element.kind == "f":  # lowering leaves only additions and subtractions
        capabilities.add(Capability.AtomicFloat32AddEXT)
        if code is Op.AtomicISub:
            operands = [body.compute(Op.FNegate, element, *operands)]
        code = Op.AtomicFAddEXT
    return body.compute(code, element, place, scope, relaxed, *operands)


def _outcome(body: Body, cas: Inst, old: Id, expected: Id) -> Id | None:
    """What a compare-exchange found, and whether it stored, if anything asks."""
    if not any(cas in inst.args for inst in walk(body.function.body)):
        return None
    target = body.module.target
    if not target.spirv_has_cas:
        raise error(
            Code.FEATURE,
            f"this atomic needs a compare-exchange, which wgpu cannot run as SPIR-V on "
            f"{target.name}",
            users_span(cas, body.function, functions_of(body.module.kernel)),
            'use emit="wgsl". SPIR-V has no `atomic_cas` here, and float atomics only of one kind '
            "for each array, with their results unused. `.spirv()` has no such limit",
        )
    stored = body.compute(Op.IEqual, BOOL, old, expected)  # SPIR-V's never fails without cause
    return body.compute(Op.CompositeConstruct, cas.type, old, stored)
