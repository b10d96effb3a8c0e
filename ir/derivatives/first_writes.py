"""Turns an `accumulate` into a store, where the element is surely still zero.

That saves a load. And if the stores fill their array, it need not be cleared first.
"""

from dataclasses import replace

from lanewise.ir.derivatives import form
from lanewise.ir.derivatives.form import Node
from lanewise.ir.derivatives.indices import Lanes, by_array
from lanewise.ir.nodes import Block, Buffer, Space


def as_stores(block: Block) -> Block:
    """Changes a kernel's form in place. Every array that it writes starts as zeros."""
    written: set[Buffer] = set()
    for inst in block:
        if isinstance(inst, Node) and inst.op == "parallel":
            lanes = Lanes(inst)
            for array, sites in by_array(lanes.sites, form.WRITES).items():
                if array.space is Space.STORAGE and array not in written:
                    stores = [replace(x, inst=replace(x.inst, op="store")) for x in sites]
                    if all(x.inst.op == "accumulate" for x in sites) and lanes.stores_once(stores):
                        for site in sites:
                            site.inst.op = "store"
        written.update(form.written_in([inst]))
    return block
