"""The recorder for PyTorch.

`operations` sees every ATen operation and reports it through `tensors`, which knows the value of each tensor. The other
files hook what does not show among operations: `modules`, `gradients`, `optimizers`, and the ways in and out of PyTorch
in `boundary`.
"""

from __future__ import annotations

import os

from ..session import Session
from .boundary import hook_boundary
from .gradients import Gradients
from .modules import Modules
from .operations import Operations
from .optimizers import Optimizers


def install(session: Session) -> None:
    os.environ["TORCHDYNAMO_DISABLE"] = "1"  # Compiled code would hide its operations and lines.
    operations = Operations(session)
    modules = Modules(operations)
    gradients = Gradients(operations)
    Optimizers(operations, modules, gradients)
    hook_boundary(operations)
    session.trace.to_array = operations.to_array
    session.names.value_of = operations.named_value
    session.before_writing += [operations.stop, gradients.settle_frozen, modules.settle_names]
    os.register_at_fork(after_in_child=operations.stop)
    operations.start()
