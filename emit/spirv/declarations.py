"""A module's global variables: its params, its arrays and the inputs of its entry points."""

from lanewise.emit.resources import Resources
from lanewise.emit.shader import PARAMS_BINDING, param_places
from lanewise.emit.spirv.binary import Binary, Id
from lanewise.emit.spirv.codes import BuiltIn, Capability, Decoration, Op, Storage
from lanewise.emit.spirv.types import Types
from lanewise.ir.callgraph import accesses, instructions
from lanewise.ir.nodes import Buffer, Function, Inst, Kernel, Space
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.target import Options, Target
from lanewise.ir.types import BOOL, U32

STORAGE_OF = {
    Space.STORAGE: Storage.StorageBuffer,
    Space.SHARED: Storage.Workgroup,
    Space.PRIVATE: Storage.Private,
    Space.CONSTANT: Storage.Private,  # only a variable can be indexed at run time
}
_BUILT_INS = {
    "workgroup_id": BuiltIn.WorkgroupId,
    "num_workgroups": BuiltIn.NumWorkgroups,
    "lane": BuiltIn.LocalInvocationIndex,
    "subgroup_size": BuiltIn.SubgroupSize,
    "subgroup_lane": BuiltIn.SubgroupLocalInvocationId,
}


class Declarations:
    """All that a module's functions share."""

    def __init__(
        self, kernel: Kernel, resources: Resources, target: Target, options: Options
    ) -> None:
        self.binary = Binary()
        self.types = Types(self.binary)
        self.kernel, self.target, self.options = kernel, target, options
        self.functions: dict[Function, Id] = {}
        self._resources = resources
        self._inputs: dict[str, Id] = {}
        self.fields = {param: position for position, param in enumerate(resources.params)}
        immediate = resources.are_immediate(target)
        self.params_storage = Storage.PushConstant if immediate else Storage.Uniform
        if resources.params:
            self.params = self._params()
        ordered = _ordered_by_barriers(kernel)
        self.arrays = {b: self._array(b, b in ordered) for b in resources.buffers}

    def input(self, param: Inst) -> Id:
        """The variable behind a parameter of an entry point."""
        if param.attr not in self._inputs:
            variable = self._variable(param.attr, Storage.Input, self.types.of(param.type))
            self.binary.decorate(variable, Decoration.BuiltIn, _BUILT_INS[param.attr])
            if param.attr in OPS and OPS[param.attr].has(Trait.SUBGROUP):
                self.binary.capabilities.add(Capability.GroupNonUniform)
            self._inputs[param.attr] = variable
        return self._inputs[param.attr]

    def _variable(self, name: str, storage: Storage, type_: Id, *initial: Id) -> Id:
        pointer, variable = self.types.pointer(storage, type_), self.binary.new_id(name)
        self.binary.globals.add(Op.Variable, pointer, variable, storage, *initial)
        return variable

    def _block(self, name: str, members: list[tuple[str, Id, int]]) -> Id:
        """The struct that lays out a buffer, from each member's name, type and offset."""
        struct = self.types.struct(name, [type_ for _, type_, _ in members])
        self.binary.decorate(struct, Decoration.Block)
        for position, (member, _, offset) in enumerate(members):
            self.binary.name_member(struct, position, member)
            self.binary.decorate_member(struct, position, Decoration.Offset, offset)
        return struct

    def _bind(self, variable: Id, binding: int) -> None:
        self.binary.decorate(variable, Decoration.DescriptorSet, 0)
        self.binary.decorate(variable, Decoration.Binding, binding)

    def _params(self) -> Id:
        params = self._resources.params
        members = [
            (param.name, self.types.of(U32 if type_ is BOOL else type_), offset)
            for (param, type_), (_, offset, _) in zip(
                params.items(), param_places(params), strict=True
            )
        ]
        variable = self._variable("params", self.params_storage, self._block("Params", members))
        if self.params_storage is Storage.Uniform:
            self._bind(variable, PARAMS_BINDING)
        return variable

    def _array(self, buffer: Buffer, is_ordered: bool) -> Id:
        types, storage = self.types, STORAGE_OF[buffer.space]
        if buffer.space is Space.STORAGE:
            elements = types.runtime_array(buffer.element)
            block = self._block(f"{buffer.name}_buffer", [("elements", elements, 0)])
            variable = self._variable(buffer.name, storage, block)
            self._bind(variable, self._resources.bindings[buffer.slot])
            if not buffer.writable:
                self.binary.decorate(variable, Decoration.NonWritable)
            elif is_ordered:
                # Without it, a barrier need not show one lane's stores to another. It is on the
                # member because on the variable, wgpu would demand a feature for it.
                self.binary.decorate_member(block, 0, Decoration.Coherent)
            return variable
        array = types.array(buffer.element, buffer.fixed_size)
        if buffer.space is Space.SHARED:  # the pass `zero-shared` has seen to its contents
            return self._variable(buffer.name, storage, array)
        entries = [types.constant(entry.type, entry.attr) for entry in buffer.data]
        initial = types.composite(array, entries) if entries else types.zero(array)
        return self._variable(buffer.name, storage, array, initial)


def _ordered_by_barriers(kernel: Kernel) -> set[Buffer]:
    """The arrays of each loop that has a barrier which orders storage."""
    return {
        buffer
        for loop in kernel.loops
        if loop.cooperative and any(i.op == "barrier" and i.attr for i in instructions(loop.body))
        for buffer in accesses(loop.body)
    }
