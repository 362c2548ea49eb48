"""Finding the leaves of many rows at once, by applying every split to every row.

Following one row down a tree takes a branch at each level, which the processor cannot
predict. A *sweep* has none: it solves subtrees from the leaves up, for all rows, with
loops over bytes that the compiler turns into vector instructions. Take this tree::

    a <= 3 ?  yes: (b <= 7 ?  yes: leaf 3, no: leaf 4)
              no:  leaf 2

Each split becomes a *step*, which rewrites a buffer of one byte per row::

    rows (a, b)                                     (1, 5)  (1, 9)  (6, 5)
    step 1: 4 where b is in 8...255, otherwise 3       3       4       3
    step 2: 2 where a is in 4...255, otherwise keep    3       4       2

Where both children are subtrees, the right one is solved in the next buffer, and the
step picks between the two. The byte that names a leaf is its *code*: its node number,
or in a tree of over ``N_CODES`` nodes its number among the leaves.
"""

from typing import Any, NamedTuple

import numpy as np

from adacost._utils.jit import bare_inner_kernel, bare_kernel
from adacost._utils.typing import Array, Indices

N_CODES = 256
MAX_SWEPT_NODES = 2 * N_CODES - 1
# In its buffer, a step writes the code ``taken`` for the rows whose bin is from
# ``first`` to ``last``, and the code ``kept`` for the others.
_STEP_FIELDS = "feature", "first", "last", "taken", "kept", "buffer"
_STEP = np.dtype([(name, np.int32) for name in _STEP_FIELDS])
# A subtree's result: as ``kept`` it is in the step's buffer, as ``taken`` in the next.
_SUBTREE = -1


class Sweeps(NamedTuple):
    """The steps that sweep some trees. One over ``MAX_SWEPT_NODES`` has none."""

    steps: Array
    starts: Indices  # tree t owns steps[starts[t] : starts[t + 1]]
    leaves: Indices  # leaves[roots[t] + code] is that code's node within tree t


def count_buffers(n_nodes: int) -> int:
    """Return the most buffers that a tree needs: each holds two leaves or more."""
    return n_nodes // 4 + 1


@bare_inner_kernel
def goes_left(node: Any, bin_: int) -> bool:
    """Tell which way a split sends a bin."""
    if node.is_categorical:
        return (node.categories[bin_ >> 3] >> (bin_ & 7)) & 1 == 1
    return (node.low <= bin_) & (bin_ <= node.high)


def plan_sweeps(nodes: Array, roots: Indices) -> Sweeps:
    """Return the sweeps of trees; tree t is ``nodes[roots[t] : roots[t + 1]]``."""
    starts, leaves = np.zeros(len(roots), np.int64), np.zeros(len(nodes), np.int32)
    work = np.empty((3, MAX_SWEPT_NODES), np.int32)
    steps = np.empty(len(nodes), _STEP)
    _plan_sweeps(nodes, roots, work, steps, starts, leaves)
    if starts[-1] > len(steps):  # A split of categories takes a step for each run.
        steps = np.empty(starts[-1], _STEP)
        _plan_sweeps(nodes, roots, work, steps, starts, leaves)
    return Sweeps(steps, starts, leaves)


@bare_kernel
def _plan_sweeps(
    all_nodes: Array,
    roots: Indices,
    work: Indices,
    steps: Array,
    starts: Indices,
    leaves: Indices,
) -> None:
    """Write as many steps as there is room for, and count them all in ``starts``."""
    splits, buffer_of, code_of = work[0], work[1], work[2]
    count = np.int64(0)
    for tree in range(len(roots) - 1):
        nodes, n_splits = all_nodes[roots[tree] : roots[tree + 1]], 0
        if len(nodes) <= MAX_SWEPT_NODES:
            n_splits = _order_splits(nodes, work, leaves[roots[tree] :])
        for i in range(n_splits - 1, -1, -1):
            node, buffer = nodes[splits[i]], buffer_of[splits[i]]
            kept, taken = code_of[node.left], code_of[node.left + 1]
            first, last = node.high + 1, node.low - 1
            # If only the right child is a subtree, its result is in this buffer.
            # Swap the sides, so that the step keeps it and writes the left leaf.
            takes_left = taken == _SUBTREE and kept != _SUBTREE
            if takes_left:
                kept, taken, first, last = taken, kept, node.low + 0, node.high + 0
            if not node.is_categorical:
                count = _append(steps, count, node, first, last, taken, kept, buffer)
                continue
            # A set of categories takes one step to fill the buffer with ``kept``, and
            # then one for each run of neighbouring bins that goes the other way.
            if kept != _SUBTREE:
                count = _append(steps, count, node, first, last, kept, kept, buffer)
            first, kept = 0, np.int32(_SUBTREE)
            for last in range(-1, 256):
                if last < 255 and goes_left(node, last + 1) == takes_left:
                    continue
                if first <= last:
                    count = _append(
                        steps, count, node, first, last, taken, kept, buffer
                    )
                first = last + 2
        starts[tree + 1] = count


@bare_inner_kernel
def _order_splits(nodes: Array, work: Indices, leaves: Indices) -> int:
    """List a tree's splits, give each a buffer and each leaf a code, and count them.

    The order is parent, right, left. The steps run in reverse, so a left subtree is
    solved first, and its buffer stays untouched while the right one uses later ones.
    """
    splits, buffer_of, code_of = work[0], work[1], work[2]
    n_splits = n_leaves = 0
    top = len(splits) - 1  # The nodes still to visit are stacked from the list's end.
    splits[top] = buffer_of[0] = 0
    while top < len(splits):
        index = splits[top]
        left = nodes[index].left
        if not left:
            code_of[index] = index if len(nodes) <= N_CODES else n_leaves
            leaves[code_of[index]] = index
            n_leaves, top = n_leaves + 1, top + 1
            continue
        code_of[index], buffer_of[left] = _SUBTREE, buffer_of[index]
        buffer_of[left + 1] = buffer_of[index] + (nodes[left].left > 0)
        splits[n_splits], splits[top], splits[top - 1] = index, left, left + 1
        n_splits, top = n_splits + 1, top - 1
    return n_splits


@bare_inner_kernel
def _append(
    steps: Array,
    count: int,
    node: Any,
    first: int,
    last: int,
    taken: int,
    kept: int,
    buffer: int,
) -> int:
    if count < len(steps):
        step = steps[count]
        step.feature, step.first, step.last = node.feature, first, last
        step.taken, step.kept, step.buffer = taken, kept, buffer
    return count + 1


@bare_inner_kernel
def sweep(steps: Array, bins: Array, start: int, stop: int, buffers: Array) -> None:
    """Write the codes that one tree's steps give some rows into ``buffers[0]``."""
    for i in range(0 if len(steps) else stop - start):
        buffers[0, i] = 0
    for index in range(len(steps)):
        step = steps[index]
        own, out = bins[step.feature][start:stop], buffers[step.buffer]
        # Shift the bins so that ``first`` becomes -128. One signed comparison tests
        # the whole range, even one that wraps from 255 round to the missing bin, 0.
        shift, limit = np.int8(128 - step.first), np.int8(step.last - step.first - 128)
        kept, taken = np.uint8(step.kept), np.uint8(step.taken)
        if step.kept != _SUBTREE:
            for i in range(len(own)):
                out[i] = kept if np.int8(own[i] + shift) > limit else taken
        elif step.taken != _SUBTREE:
            for i in range(len(own)):
                kept = out[i]
                out[i] = kept if np.int8(own[i] + shift) > limit else taken
        else:
            following = buffers[step.buffer + 1]
            for i in range(len(own)):
                kept, taken = out[i], following[i]
                out[i] = kept if np.int8(own[i] + shift) > limit else taken
