"""TensorFlow's operations as expressions. Nothing here imports TensorFlow.

The recorder looks an operation up in `TABLE` by its name in `tf.raw_ops`, and calls the translation with a `Call` and
the inputs in order, each an `Operand` or a list of them. A translation returns an expression, or one for each output,
with None for an output that it does not offer. It may return an operand as it is. It raises `Refusal` for a case that
it cannot express. Its gradient in tapdbg must be TensorFlow's, and its form should not depend on the batch's size.

The recorder sees to variables, to arithmetic on shapes, and to operations that have no entry.
"""

from __future__ import annotations

from . import arithmetic, arrays, draws, networks
from .call import Translation

TABLE: dict[str, Translation] = {**arithmetic.TABLE, **arrays.TABLE, **draws.TABLE, **networks.TABLE}
