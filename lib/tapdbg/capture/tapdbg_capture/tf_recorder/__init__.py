"""The recorder for TensorFlow, Keras 3 on TensorFlow, and tf_keras.

Hooks turn what the script does into notes: an operation, a call of a built-in layer, a gradient, an update. In eager
code a note is played into the trace at once. A `tf.function` stays a graph, so that it draws the script's own numbers:
its notes are taken while it is traced, their tensors become further outputs, and each call plays them again.
"""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..session import Session
    from .recorder import Recorder


def install(session: Session) -> None:
    """TensorFlow and Keras import each other, so this is called for each, and hooks what is complete by then."""
    if not hasattr(sys.modules.get("tensorflow"), "function"):
        return
    recorder = _hook_tensorflow(session)
    for package in ("keras", "tf_keras"):
        keras = sys.modules.get(package)
        if keras is not None and hasattr(keras, "__version__") and keras.backend.backend() == "tensorflow":
            _hook_keras(recorder, package)


@functools.cache
def _hook_tensorflow(session: Session) -> Recorder:
    from . import functions, operations, tapes
    from .recorder import Recorder

    recorder = Recorder(session)
    for module in (operations, functions, tapes):
        module.install(recorder)
    return recorder


@functools.cache
def _hook_keras(recorder: Recorder, package: str) -> None:
    from . import fitting, layers, optimizers

    for module in (layers, optimizers, fitting):
        module.install(recorder, sys.modules[package])
