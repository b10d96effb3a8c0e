"""From text to IR: the grammar, names, types and IR construction."""
