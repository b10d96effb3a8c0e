"""Writes the expression for one instruction, with the inlined values that it uses."""

from lanewise.emit.wgsl import spelling
from lanewise.emit.wgsl.declarations import Declarations
from lanewise.emit.wgsl.names import members_of
from lanewise.emit.wgsl.schedule import Schedule
from lanewise.emit.wgsl.spelling import Expression
from lanewise.ir.nodes import Access, Inst, Var
from lanewise.ir.ops import OPS, Trait
from lanewise.ir.types import BOOL, Fixed, Matrix, Scalar, Vector, element_of

_COMPONENTS = "xyzw"
_CAS_MEMBERS = ("old_value", "exchanged")


class ExpressionWriter:
    """Writes the expressions of one function. `names` holds the name of each `let` and `var`."""

    def __init__(self, module: Declarations, schedule: Schedule) -> None:
        self.names: dict[Inst | Var, str] = {}
        self._module = module
        self._inlined = schedule.inlined

    def use(self, value: Inst, suffixed: bool = False) -> Expression:
        if value.is_leaf:
            return self._module.leaf(value, suffixed)
        return self.define(value) if value in self._inlined else Expression(self.names[value])

    def element(self, inst: Inst) -> str:
        indices = inst.args[: 2 if OPS[inst.op].has(Trait.PART) else 1]
        return self._module.names[inst.attr.buffer] + "".join(
            f"[{self.use(k).text}]" for k in indices
        )

    def define(self, inst: Inst) -> Expression:
        op, args = inst.op, inst.args
        if op in spelling.BINARY:
            return self._binary(inst)
        if op in spelling.FUNCTIONS:
            suffixed = OPS[op].has(Trait.SUBGROUP)  # elsewhere another operand gives the type
            return spelling.call(spelling.FUNCTIONS[op], [self.use(x, suffixed) for x in args])
        if isinstance(inst.attr, Access):
            if op in ("load", "load_part"):
                return Expression(self.element(inst))
            operands = [
                Expression(f"&{self.element(inst)}"),
                *(self.use(x, True) for x in args[1:]),
            ]
            return spelling.call(spelling.ON_POINTERS[op], operands)
        match op:
            case "get":
                return Expression(self.names[inst.attr])
            case "call":
                return spelling.call(self._module.names[inst.attr], list(map(self.use, args)))
            case "neg":
                return spelling.unary("-", self.use(args[0]))
            case "not" if inst.type is BOOL:
                return spelling.negated(self.use(args[0]))
            case "not":
                return spelling.unary("~", self.use(args[0]))
            case "cast" | "raw_cast":
                return spelling.call(self._module.type(inst.type), [self.use(args[0])])
            case "bitcast":
                return spelling.call(f"bitcast<{inst.type}>", [self.use(args[0], True)])
            case "raw_round_f16":
                return spelling.call("f32", [spelling.call("f16", [self.use(args[0])])])
            case "select":
                return self._select(inst)
            case "extract":
                return self._extract(args[0], [inst.attr])
            case "construct":
                return self._construct(inst)
        raise AssertionError(f"`{op}` on {inst.type} reached the emitter, at {inst.span}")

    def _binary(self, inst: Inst) -> Expression:
        symbol, (left, right) = spelling.BINARY[inst.op], inst.args
        operands = self.use(left, suffixed=symbol in ("<<", ">>")), self.use(right)
        if inst.op == "raw_ne":
            # Vulkan drivers compile a float `!=` to the comparison that is false for NaN.
            return spelling.unary("!", spelling.binary("==", *operands))
        symbol = "!=" if inst.op == "xor" and inst.type is BOOL else symbol
        return spelling.binary(symbol, *operands, exact=element_of(left.type).kind != "f")

    def _select(self, inst: Inst) -> Expression:
        condition, if_true, if_false = inst.args
        is_constant = if_true.is_constant and if_false.is_constant
        if (
            is_constant
            and isinstance(inst.type, Scalar)
            and (if_true.attr, if_false.attr) == (1, 0)
        ):
            return spelling.call(inst.type.name, [self.use(condition)])
        return spelling.call("select", [self.use(x, True) for x in (if_false, if_true, condition)])

    def _extract(self, whole: Inst, positions: list[int]) -> Expression:
        if isinstance(whole.type, Vector):
            if positions == list(range(whole.type.size)):
                return self.use(whole)
            member = "".join(_COMPONENTS[position] for position in positions)
        elif isinstance(whole.type, Fixed | Matrix):
            return Expression(f"{self.use(whole).enclosed}[{positions[0]}]")
        else:
            members = _CAS_MEMBERS if whole.op == "weak_cas" else members_of(whole.type)
            member = members[positions[0]]
        return Expression(f"{self.use(whole).enclosed}.{member}")

    def _construct(self, inst: Inst) -> Expression:
        if not isinstance(inst.type, Vector):
            return spelling.call(self._module.type(inst.type), list(map(self.use, inst.args)))
        if len(set(inst.args)) == 1:
            return spelling.call(f"vec{inst.type.size}", [self.use(inst.args[0], True)])
        # Neighbouring components of one vector become a swizzle.
        runs: list[tuple[Inst, list[int]]] = []
        for arg in inst.args:
            if (
                arg.op != "extract"
                or arg not in self._inlined
                or not isinstance(arg.args[0].type, Vector)
            ):
                runs.append((arg, []))
            elif runs and runs[-1][0] is arg.args[0] and runs[-1][1]:
                runs[-1][1].append(arg.attr)
            else:
                runs.append((arg.args[0], [arg.attr]))
        parts = [self._extract(x, at) if at else self.use(x, True) for x, at in runs]
        return parts[0] if len(parts) == 1 else spelling.call(f"vec{inst.type.size}", parts)
