"""Proofs about the IR.

`ranges` bounds each integer, with the help of the inequalities in `linear`. `uniformity` shows that
all the lanes of a group reach each barrier. `work` only estimates: how long a lane runs.
"""
