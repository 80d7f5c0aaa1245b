"""Follows Keras's optimizers. Those that tapdbg lacks are followed operation by operation."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..places import here
from ..values import Optimizer, Tensor, Value
from .player import Player
from .recorder import Recorder
from .registry import Label, is_variable, label, read
from .tapes import dense, total_for_check

_MOMENTS = {"m": "_momentums", "v": "_velocities"}
_KINDS = {  # The options of each, and the attributes that hold its slots.
    "SGD": ("momentum nesterov", {"momentum": "momentums"}),
    "Adam": ("beta_1 beta_2 epsilon amsgrad", {**_MOMENTS, "v_max": "_velocity_hats"}),
    "AdamW": ("beta_1 beta_2 epsilon amsgrad", {**_MOMENTS, "v_max": "_velocity_hats"}),
    "Nadam": ("beta_1 beta_2 epsilon", _MOMENTS),
    "Lamb": ("beta_1 beta_2 epsilon", _MOMENTS),
    "Adamax": ("beta_1 beta_2 epsilon", {"m": "_m", "u": "_u"}),
    "Lion": ("beta_1 beta_2", {"momentum": "_momentums"}),
    "RMSprop": (
        "rho momentum epsilon centered",
        {"velocity": "_velocities", "momentum": "_momentums", "average_gradient": "_average_gradients"},
    ),
    "Adagrad": ("initial_accumulator_value epsilon", {"accumulator": "_accumulators"}),
    "Adadelta": (
        "rho epsilon",
        {"accumulated_grad": "_accumulated_grads", "accumulated_delta_var": "_accumulated_delta_vars"},
    ),
}
_COMMON = "weight_decay clipnorm clipvalue global_clipnorm"
_OBSTACLES = "use_ema gradient_accumulation_steps loss_scale_factor _exclude_from_weight_decay"
_OBSTACLES += " _exclude_from_weight_decay_names _exclude_from_weight_decay_pattern"
_SWITCHES = {"v_max": "amsgrad", "average_gradient": "centered"}
_OLD_SLOTS = {"v_max": "vhat", "velocity": "rms", "average_gradient": "mg", "u": "v"}
_OLD_SLOTS |= {"accumulated_grad": "accum_grad", "accumulated_delta_var": "accum_var"}


class _Update(NamedTuple):
    optimizer: Optimizer
    options: dict[str, Any]
    weights: list[Label]
    slots: list[tuple[Label | None, str]]
    constrained: list[Label]
    idle: list[Label]  # Those that were given no gradient.
    joins_parts: bool  # Keras 2 adds up the parts of a sparse gradient first. Keras 3 does not, nor does tapdbg.

    def _gradient(self, player: Player, gradient: Tensor, parts: Tensor) -> Value:
        value, of_parts = player.value(gradient), player.made(parts)
        if of_parts is None:
            return value
        if self.joins_parts:
            return player.trace.compute(f"{value} + 0", value.shape)
        if of_parts.text == "$0 * $1" and of_parts.operands[0] in player.wholes and not of_parts.operands[1].ndim:
            return player.trace.compute(f"{player.wholes[of_parts.operands[0]]} * {of_parts.operands[1]}", value.shape)
        return value

    def play(self, player: Player, *groups: Sequence[Tensor]) -> None:
        (rate,), gradients, parts, before, state, after, total = groups
        weights = [player.variable(*pair) for pair in zip(self.weights, before)]
        values = {weight: self._gradient(player, *pair) for weight, *pair in zip(weights, gradients, parts)}
        keys = [(player.variable(found) if found else None, slot) for found, slot in self.slots]
        options = {"type": self.options["type"], "learning_rate": float(str(np.float32(rate))), **self.options}
        event = player.trace.optimize(self.optimizer, options, values, lambda: dict(zip(keys, state)))
        event.idle = list(map(player.variable, self.idle))
        for pair in zip(self.weights, after):
            player.variable(*pair)
        player.require_finite(total)
        player.trace.updated(event)
        for found in self.constrained:  # In tapdbg, its update includes the constraint.
            event.seen.pop(player.variable(found), None)


def _is_old(optimizer: Any) -> bool:
    """Whether it is of `optimizers.legacy`."""
    return hasattr(optimizer, "_decayed_lr")


def _options_of(optimizer: Any) -> dict[str, Any] | None:
    kind = type(optimizer).__name__
    if kind not in _KINDS or not type(optimizer).__module__.startswith(("keras.", "tf_keras.")):
        return None
    if any(getattr(optimizer, key, None) for key in _OBSTACLES.split()):
        return None
    with tf.init_scope():
        source = optimizer.get_config() if _is_old(optimizer) else optimizer.__dict__
    options = {key: source.get(key) for key in f"{_KINDS[kind][0]} {_COMMON}".split()}
    if not all(item is None or isinstance(item, (int, float, np.floating)) for item in options.values()):
        return None
    options = {key: x if isinstance(x, int) else float(str(x)) for key, x in options.items() if x is not None}
    is_set = {key: item for key, item in options.items() if item or key.startswith(("beta", "eps", "rho", "initial"))}
    return {
        "type": kind.lower(),
        **is_set,
        **({"weight_decay": options.get("weight_decay", 0)} if kind == "AdamW" else {}),
    }


def _rate_of(optimizer: Any) -> Tensor:
    if _is_old(optimizer):
        return optimizer._decayed_lr(tf.float32)
    rate = optimizer._learning_rate
    if is_variable(rate):
        return read(rate)
    return tf.convert_to_tensor(rate(optimizer.iterations) if hasattr(rate, "get_config") else rate())


def _slots_of(optimizer: Any, options: dict[str, Any], weights: Sequence[Any]) -> dict[tuple[Label | None, str], Any]:
    """One that is not built yet has none."""
    slots: dict[tuple[Label | None, str], Any] = {(None, "iterations"): getattr(optimizer, "_iterations", None)}
    slots[None, "u_product"] = getattr(optimizer, "_u_product", None)
    for slot, attribute in _KINDS[type(optimizer).__name__][1].items():
        if not options.get(
            _SWITCHES.get(slot, "momentum" if slot == "momentum" and options["type"] != "lion" else "type")
        ):
            continue
        for weight in weights:
            if _is_old(optimizer):
                with contextlib.suppress(KeyError):
                    slots[label(weight), slot] = optimizer.get_slot(weight, _OLD_SLOTS.get(slot, slot))
            elif held := getattr(optimizer, attribute, None):
                indices = getattr(optimizer, "_index_dict", None) or optimizer._trainable_variables_indices
                slots[label(weight), slot] = held[indices[optimizer._var_key(weight)]]
    return {key: variable for key, variable in slots.items() if variable is not None}


def _apply(recorder: Recorder, optimizer: Any, pairs: list[tuple[Any, Any]], apply: Callable[[], Any]) -> Any:
    with recorder.muted():
        options = _options_of(optimizer)
    if options is None:
        return apply()
    weights = [weight for gradient, weight in pairs if gradient is not None]
    gradients = [tf.convert_to_tensor(dense(gradient)) for gradient, _ in pairs if gradient is not None]
    constraints = [(weight, weight.constraint) for weight in weights if getattr(weight, "constraint", None)]
    with recorder.muted():
        rate, before = _rate_of(optimizer), list(map(read, weights))
        is_needed = recorder.scope.graph is not None or recorder.player.trace.keeping
        slots = _slots_of(optimizer, options, weights) if is_needed else {}
        state = list(map(read, slots.values()))
        for weight, _ in constraints:
            weight._constraint = None
        result = apply()
        after = list(map(read, weights))
        total = total_for_check(recorder, after)
    parts = [x.values if isinstance(x, tf.IndexedSlices) else None for x, _ in pairs if x is not None]
    joins_parts = not hasattr(optimizer, "apply")
    constrained = [label(weight) for weight, _ in constraints]
    update = _Update(
        recorder.registry.add_optimizer(optimizer),
        options,
        list(map(label, weights)),
        list(slots),
        constrained,
        [label(weight) for gradient, weight in pairs if gradient is None],
        joins_parts,
    )
    recorder.note(update.play, [rate], gradients, parts, before, state, after, total)
    for weight, constraint in constraints:
        weight._constraint = constraint
        weight.assign(constraint(weight))
    return result


def install(recorder: Recorder, keras: ModuleType) -> None:
    def apply(original: Callable[..., Any], optimizer: Any, grads: Any, trainable_variables: Any = None) -> Any:
        grads, weights = list(grads), None if trainable_variables is None else list(trainable_variables)
        pairs = list(zip(grads, weights or optimizer._trainable_variables))
        return _apply(recorder, optimizer, pairs, lambda: original(optimizer, grads, weights))

    def apply_gradients(
        original: Callable[..., Any], optimizer: Any, grads_and_vars: Any, *rest: Any, **options: Any
    ) -> Any:
        pairs = list(grads_and_vars)
        return _apply(recorder, optimizer, pairs, lambda: original(optimizer, pairs, *rest, **options))

    def make(original: Callable[..., Any], optimizer: Any, /, *arguments: Any, **options: Any) -> None:
        original(optimizer, *arguments, **options)
        if type(optimizer).__name__ in _KINDS:
            made = recorder.registry.add_optimizer(optimizer)
            made.made_at = here()
            recorder.session.expect(made)

    base = keras.optimizers.Optimizer
    if hasattr(base, "apply"):
        recorder.hook(base, "apply")(apply)
        recorder.hook(base, "__init__")(make)
        return
    for kind in (base, keras.optimizers.legacy.Optimizer):
        recorder.hook(kind, "apply_gradients")(apply_gradients)
        recorder.hook(kind, "__init__")(make)
