"""Run a PyTensor graph on NumPy's ufuncs, with nothing to compile.

The graphs here are short and their arrays large, so NumPy's vector instructions beat Numba's scalar
exp and log, and skipping compilation saves more than a whole fit costs.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from pydoc import locate
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.scalar import Clip, Pow, Softplus
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum

from lfbayes.numerics import Array

type Step = Callable[..., Any]

# glibc hands every large array back to the system, and page-faults on the next, until it has seen a
# larger one freed. Freeing one now makes the arithmetic here up to four times faster.
np.empty(2**21)


def numpy_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., list[Array]]:
    """A function from the inputs' values to the outputs'. Shared variables keep their present values."""
    nodes = list(toposort(outputs, blockers=inputs))
    slots = {variable: index for index, variable in enumerate(inputs)}
    initial: list[Any] = [None] * len(inputs)
    for variable in (*(v for node in nodes for v in (*node.inputs, *node.outputs)), *outputs):
        if variable not in slots:
            slots[variable] = len(initial)
            is_root = variable.owner is None
            initial.append(_value(variable) if is_root else None)
    # Dropping each array after its last use keeps the working set in the processor's cache.
    last_use = {variable: node for node in nodes for variable in node.inputs if variable not in outputs}
    program = [
        (
            _step(node),
            [slots[variable] for variable in node.inputs],
            [slots[variable] for variable in node.outputs],
            [slots[variable] for variable in node.inputs if last_use.get(variable) is node],
        )
        for node in nodes
    ]

    def run(*arguments: Any) -> list[Array]:
        memory = [*arguments, *initial[len(arguments) :]]
        with np.errstate(all="ignore"):
            for step, reads, writes, frees in program:
                result = step(*[memory[slot] for slot in reads])
                for slot, value in zip(writes, result if len(writes) > 1 else (result,), strict=True):
                    memory[slot] = value
                for slot in frees:
                    memory[slot] = None
        return [memory[slots[variable]] for variable in outputs]

    return run


def _value(variable: Variable) -> Any:
    return variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)


def _softplus(x: Array) -> Array:
    if np.size(x) > 1 and x.max() < 700:
        result = np.exp(x)
        return np.log1p(result, out=result)
    # Beyond 40 the correction is below rounding, and the cap keeps exp from overflowing.
    return np.maximum(x, np.log1p(np.exp(np.minimum(x, 40))))


def _log_add_exp(*terms: Array) -> Array:
    def pair(a: Array, b: Array) -> Array:
        # np.logaddexp is not vectorised, and is ten times slower. The floor spares exp its slow
        # underflows, and takes the place of the NaN of ∞ − ∞.
        larger, gap = np.maximum(a, b), np.asarray(np.minimum(a, b), dtype=float)
        gap -= larger
        np.exp(np.fmax(gap, -40, out=gap), out=gap)
        return np.add(np.log1p(gap, out=gap), larger, out=gap)

    return reduce(pair, terms)


def _step(node: Apply) -> Step:
    op = node.op
    core = op.core_op if isinstance(op, Blockwise) else op
    if type(core).__name__ == "LogAddExp":
        return _log_add_exp
    if isinstance(core, Dot):
        return np.matmul
    if isinstance(op, OpFromGraph):
        inner = numpy_function(op.inner_inputs, op.inner_outputs)
        return inner if len(node.outputs) > 1 else lambda *arguments: inner(*arguments)[0]
    if isinstance(op, DimShuffle):
        order = [*op.shuffle, *op.drop]
        index = (*(None if axis == "x" else slice(None) for axis in op.new_order), *[0] * len(op.drop), ...)
        return lambda x: np.asarray(x).transpose(order)[index]
    if isinstance(op, Sum):
        return lambda x: np.sum(x, axis=op.axis, dtype=node.outputs[0].dtype)
    if isinstance(op, Elemwise) and (step := _ufunc(node)):
        return step

    def perform(*arguments: Any) -> Any:
        storage: list[list[Any]] = [[None] for _ in node.outputs]
        op.perform(node, [np.asarray(a) if isinstance(a, np.generic) else a for a in arguments], storage)
        return [cell[0] for cell in storage] if len(storage) > 1 else storage[0][0]

    return perform


def _ufunc(node: Apply) -> Step | None:
    """The step for an element-wise operation with a real result, always in float64.

    Integer inputs are converted first: NumPy's reciprocal of an integer, for one, is zero.
    """
    step = _real_function(node) if node.outputs[0].dtype.startswith("float") else None
    if step is None or all(variable.dtype == "float64" for variable in node.inputs):
        return step
    return lambda *arguments: step(*(np.asarray(argument, dtype=float) for argument in arguments))


def _real_function(node: Apply) -> Step | None:
    scalar = node.op.scalar_op
    if isinstance(scalar, Softplus):
        return _softplus
    if isinstance(scalar, Clip):
        return np.clip
    if isinstance(scalar, Pow):
        return lambda x, power: np.square(x) if power.size == 1 and power == 2 else x**power
    if (spec := node.op.nfunc_spec or getattr(scalar, "nfunc_spec", None)) is None:
        return None
    ufunc: Any = locate(spec[0]) if "." in spec[0] else getattr(np, spec[0])
    return ufunc if len(node.inputs) == spec[1] else lambda *terms: reduce(ufunc, terms)
