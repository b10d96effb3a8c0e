"""Lists what a program can name. Run with a release installed, it prints that release's record."""

import inspect
import json

import lanewise as lw
import lanewise.cli
from lanewise import ops, testing


def _parameters(function):
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [f"{p.kind.name} {p.name}" + ("" if p.default is p.empty else "=") for p in found]


def surface(commands):
    """Each public name, with its parameters; and each command, with its options."""
    found = {}
    for module in (lw, ops, testing):
        for name in module.__all__:
            value = getattr(module, name)
            is_class = isinstance(value, type)
            found[f"{module.__name__}.{name}"] = [] if is_class else _parameters(value)
    function = lw.compile("def f(x: u32) -> u32:\n    return x").f
    graph = lw.fuse(ops.negative).graph([1])
    members = {
        "Kernel": (lw.Kernel, "check explain ir wgsl"),
        "Function": (lw.Function, "check explain ir wgsl"),
        "Array": (lw.Array, " ".join(name for name in dir(lw.Array) if name[0] != "_")),
        "Device": (lw.device(), "name backend kind driver batch_size timeout stats wait profile reset"),
        "tuned": (lw.autotune(function), "choice"),
        "graph": (graph, "launches fused peak_bytes explain"),
    }  # fmt: skip
    for label, (owner, names) in members.items():
        found |= {f"{label}.{name}": _parameters(getattr(owner, name)) for name in names.split()}
    for name, command in commands.commands.items():
        found[f"lanewise {name}"] = sorted(
            flag for p in command.params for flag in (*p.opts, *p.secondary_opts) if flag[0] == "-"
        )
    return found


if __name__ == "__main__":
    group = lanewise.cli.commands  # a module, in the releases after 0.1
    rows = surface(group.commands if inspect.ismodule(group) else group).items()
    print("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in rows) + "\n}")
