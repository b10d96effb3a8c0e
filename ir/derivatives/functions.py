"""The derivative of a function, as a function."""

from lanewise.ir.builder import Builder
from lanewise.ir.derivatives import emission, form
from lanewise.ir.derivatives.activity import active_in
from lanewise.ir.derivatives.form import FormBuilder
from lanewise.ir.derivatives.forward import Forward
from lanewise.ir.derivatives.liveness import tidied
from lanewise.ir.derivatives.normalise import Normaliser
from lanewise.ir.derivatives.requests import Layout, Request
from lanewise.ir.derivatives.reverse import Reverse
from lanewise.ir.derivatives.rules import widened
from lanewise.ir.nodes import Block, Function, Inst, Space, constant, parameter, walk
from lanewise.ir.records import put_together, taken_apart
from lanewise.ir.types import scalars_in


def define(made: Function, original: Function, request: Request, layout: Layout) -> None:
    """Gives `made` its body. It has the parameters and the result of `layout` already."""
    scalars = {
        p.name or "": [parameter(x, p.name) for x in scalars_in(p.type)] for p in made.params
    }
    b = FormBuilder([], original.span)
    inputs = list(scalars.values())[: len(original.params)]
    primal = b.built(lambda: Normaliser(b).call(original, inputs))
    _refuse_effects(primal, original)
    seeds = {name: scalars[seed] for name, seed in layout.seeds.items()}
    primal = tidied(primal)
    if request.mode == "jvp":
        block = b.built(lambda: _tangents(b, primal, scalars, seeds))
    else:
        chosen = [x for name in request.names for x in scalars[name]]
        block = b.built(lambda: _gradients(b, primal, chosen, seeds.get(""), request))
    emission.require_all(block := tidied(block))

    out = Builder(made.body, original.span)
    emitter = emission.Emitter(out)
    for p, own in zip(made.params, scalars.values(), strict=True):
        emitter.values.update(zip(own, taken_apart(out, p), strict=True))
    results = zip(emitter.block(block), scalars_in(made.result), strict=True)
    out.emit("return", [put_together(out, made.result, (out.cast(*pair) for pair in results))])
    emission.clear_locals(made)


def _refuse_effects(primal: Block, original: Function) -> None:
    for inst in walk(primal):
        array = form.array_of(inst) if inst.op in form.WRITES else None
        cooperates = inst.op in form.SYNCHRONISING or inst.op.startswith("subgroup")
        if cooperates or (array and array.space is not Space.PRIVATE):
            does = f"writes `{array.name}`" if array else "works with other lanes"
            message = f"`{original.name}` {does}, so it has no derivative of its own"
            fix = "take `lw.vjp` or `lw.jvp` of a kernel that calls it"
            raise form.no_derivative(message, inst.span, fix)


def _tangents(
    b: FormBuilder, primal: Block, scalars: dict[str, list[Inst]], seeds: dict[str, list[Inst]]
) -> list[Inst]:
    pairs = (pair for name, own in seeds.items() for pair in zip(scalars[name], own, strict=True))
    tangents = {x: widened(b, seed) for x, seed in pairs if form.has_floats(x.type)}
    forward = Forward(b, active_in(walk(primal), tangents), tangents)
    forward.block(primal)
    return [forward.tangents.get(x) or form.zero_like(x) for x in primal[-1].args]


def _gradients(
    b: FormBuilder, primal: Block, chosen: list[Inst], given: list[Inst] | None, request: Request
) -> list[Inst]:
    results = primal[-1].args
    given = given or [constant(x.type, request.mode != "vjp") for x in results]
    seeds = [widened(b, x) if form.has_floats(x.type) else None for x in given]
    active = active_in(walk(primal), (x for x in chosen if form.has_floats(x.type)), results)
    reverse = Reverse(b, primal, active)
    slopes = reverse.sweep(primal, seeds)
    values = reverse.run.all(results) if request.mode == "value_and_grad" else []
    return [*values, *(slopes.get(x) or form.zero_like(x) for x in chosen)]
