"""The callbacks of `fit`. One that may change training is kept or refused, and no other is left out in silence."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np
import tensorflow as tf

from ..fold import written_out
from ..places import is_users
from ..values import Refusal
from .draft import Draft, Fit, is_keras

_OPTIONS = {
    "EarlyStopping": ("early_stopping", "patience baseline restore_best_weights start_from_epoch"),
    "ReduceLROnPlateau": ("reduce_lr_on_plateau", "patience factor cooldown min_lr"),
}
_REPORTERS = ("CSVLogger", "History", "ModelCheckpoint", "ProgbarLogger", "RemoteMonitor", "TensorBoard")
_REPORTERS_AND_GUARDS = (*_REPORTERS, "TerminateOnNaN")  # tapdbg stops at a NaN by itself.
_CHANGES = ("assign", "set_value", "set_weights", "load_weights", "setattr", "reset_state", "apply", "train_on_batch")


def add_callbacks(fit: Fit, draft: Draft) -> None:
    given = fit.arguments["callbacks"]
    callbacks = tf.nest.flatten(getattr(given, "callbacks", given) or [])
    kinds = [type(x).__name__ if is_keras(type(x)) else "" for x in callbacks]
    if sum(kind in ("LearningRateScheduler", "ReduceLROnPlateau") for kind in kinds) > 1:
        raise Refusal("several callbacks set the learning rate")
    for kind, callback in zip(kinds, callbacks):
        name = type(callback).__name__
        if kind in _OPTIONS:
            _add_monitor(fit, draft, callback)
        elif kind == "LearningRateScheduler":
            _add_schedule(fit, draft, callback.schedule)
        elif kind in _REPORTERS_AND_GUARDS:
            draft.notes.append(f"the callback {name} is left out; it changes no step")
        elif _only_looks(callback):
            draft.warnings.append(f"the callback {name} is left out; if it changes training, capture with --steps 1:")
        else:
            raise Refusal(f"the callback {name} may change training")
    if fit.validation and fit.arguments["validation_freq"] != 1:
        if "callbacks" in draft.config:
            raise Refusal("it has callbacks and a validation_freq")
        draft.notes.append("validation_freq is left out; tapdbg validates after each epoch")


def _add_monitor(fit: Fit, draft: Draft, callback: Any) -> None:
    name, monitor = type(callback).__name__, callback.monitor
    if monitor.startswith("val_") and not fit.validation:
        draft.warnings.append(f"{name} is left out; as in Keras, it has no {monitor} to act on without validation data")
        return
    if any(monitor.endswith(metric) for metric in draft.left_out):
        raise Refusal(f"{name} monitors {monitor}, which is not captured")
    kind, options = _OPTIONS[name]
    entry = {"type": kind, "monitor": monitor, "min_delta": abs(float(callback.min_delta))}
    entry.update({key: np.asarray(x).item() for key in options.split() if (x := getattr(callback, key)) is not None})
    if callback.monitor_op is not None:
        entry["mode"] = "min" if callback.monitor_op(0.0, 1e30) else "max"
    elif callback.mode != "auto":
        entry["mode"] = callback.mode
    elif monitor.removeprefix("val_") in draft.own_metrics:
        entry["mode"] = "min"
    draft.config.setdefault("callbacks", []).append(entry)


def _add_schedule(fit: Fit, draft: Draft, schedule: Any) -> None:
    """Its rates are worked out ahead. The last one stays, if the run is given more epochs."""
    optimizer = draft.config["optimizer"] = dict(draft.config["optimizer"])
    rate, rates = float(np.asarray(fit.model.optimizer.learning_rate)), []
    if "history" in _names_in(getattr(schedule, "__code__", None)):
        raise Refusal("its LearningRateScheduler looks at the run")
    for epoch in range(fit.arguments["initial_epoch"], fit.arguments["epochs"]):
        try:
            rate = schedule(epoch, rate)
        except TypeError:
            rate = schedule(epoch)
        rates.append(rate := float(np.float32(rate)))
    optimizer["learning_rate"] = f"take({written_out(np.array(rates))}, minimum(epoch, {len(rates)}) - 1)"


def _names_in(code: CodeType | None) -> tuple[str, ...]:
    return code.co_names if code else ()


def _only_looks(callback: Any) -> bool:
    """Whether its code is the script's, and neither calls what changes a variable nor sets another's attribute."""
    classes = [x for x in type(callback).__mro__ if not is_keras(x) and x is not object]
    members = [x for holder in (*classes, callback) for name, x in vars(holder).items() if name != "__init__"]
    functions = list(filter(inspect.isfunction, members))
    if not functions or not all(is_users(x.__code__.co_filename) for x in functions if not is_keras(x)):
        return False
    for code in _reached(functions):
        if any(name.startswith(_CHANGES) for name in code.co_names):
            return False
        instructions = list(dis.get_instructions(code))
        for before, instruction in zip(instructions, instructions[1:]):
            holder = before.argval[-1] if isinstance(before.argval, tuple) else before.argval
            is_own = holder == "self" or before.opname.startswith(("ROT", "SWAP"))  # The latter is `self.count += 1`.
            if instruction.opname == "STORE_GLOBAL" or instruction.opname == "STORE_ATTR" and not is_own:
                return False
            if instruction.opname == "STORE_ATTR" and instruction.argval in ("lr", "learning_rate", "stop_training"):
                return False
    return True


def _reached(functions: list[Any]) -> Iterator[CodeType]:
    """Their code, and that of the script's functions which they name."""
    pending, seen = [(x.__code__, x.__globals__) for x in functions], set()
    while pending:
        code, space = pending.pop()
        if code not in seen and is_users(code.co_filename):
            seen.add(code)
            yield code
            pending += [(x, space) for x in code.co_consts if isinstance(x, CodeType)]
            pending += [(x.__code__, x.__globals__) for x in map(space.get, code.co_names) if inspect.isfunction(x)]
