"""Optimizers. PyTorch's own become tapdbg's; any other is traced like the rest of the script."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ..places import Place, here
from ..values import Optimize, Optimizer, Variable
from .boundary import wrap
from .gradients import Gradients
from .modules import Modules
from .operations import Operations

_BUILT_IN = {
    getattr(torch.optim, name): f"torch_{name.lower()}"
    for name in ("SGD", "AdamW", "Adam", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam")
}
_OPTIONS = (
    *("momentum", "dampening", "nesterov", "alpha", "rho", "eps", "lr_decay", "initial_accumulator_value"),
    *("momentum_decay", "amsgrad", "centered", "weight_decay", "decoupled_weight_decay", "maximize"),
)


def _type_of(optimizer: Any) -> str | None:
    """None if a subclass has a `step` of its own."""
    for kind in type(optimizer).__mro__:
        if kind in _BUILT_IN:
            return _BUILT_IN[kind]
        if "step" in vars(kind) and not inspect.unwrap(vars(kind)["step"]).__module__.startswith("torch.optim"):
            return None
    return None


def _options(kind: str, group: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {"type": kind, "learning_rate": float(group["lr"])}
    options.update(zip(("beta_1", "beta_2"), map(float, group.get("betas", ()))))
    for key in _OPTIONS:
        option = group.get(key)
        is_off_by_default = key not in ("eps", "alpha", "rho", "momentum_decay") and kind != "torch_adamw"
        if option is True and not (key == "decoupled_weight_decay" and kind == "torch_adamw"):
            options[key] = True
        elif not isinstance(option, bool) and option is not None and (option or not is_off_by_default):
            options[key] = float(option)
    return options


def _marks(optimizer: Any) -> list[tuple[int, int]]:
    """These change when the state is cleared, loaded or written to."""
    items = (item for state in optimizer.state.values() for item in state.values())
    return [(id(item), item._version) for item in items if isinstance(item, torch.Tensor)]


class Optimizers:
    def __init__(self, operations: Operations, modules: Modules, gradients: Gradients) -> None:
        self._operations, self._modules, self._gradients = operations, modules, gradients
        self._tensors, self._trace = operations.tensors, operations.trace
        self._events: list[Optimize] = []
        self._running: Any = None
        self._was_on = False
        self._counts: dict[Optimizer, int] = {}
        self._marks: dict[int, list[tuple[int, int]]] = {}  # Of each optimizer, after its last update.
        self._has_traced_one = False
        self._cleared_at: Place | None = None
        wrap(torch.optim.Optimizer, "add_param_group", self._add_group)
        wrap(torch.optim.Optimizer, "zero_grad", self._clear)
        wrap(torch.nn.Module, "zero_grad", self._clear)
        wrap(torch.optim.lr_scheduler.LRScheduler, "step", self._step_schedule)
        register_optimizer_step_pre_hook(self._before)
        register_optimizer_step_post_hook(self._after)

    def _groups(self, optimizer: Any) -> list[Optimizer]:
        groups = self._modules.optimizers.setdefault(id(optimizer), (optimizer, []))[1]
        groups += [Optimizer("", here()) for _ in optimizer.param_groups[len(groups) :]]
        return groups

    def _clear(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._cleared_at = here()
        return original(*args, **kwargs)

    def _step_schedule(self, original: Any, schedule: Any, *args: Any, **kwargs: Any) -> Any:
        """A schedule takes its first step when it is made."""
        for group in self._groups(schedule.optimizer) if self._operations.is_hooked else ():
            if schedule.last_epoch < 0:
                group.schedule_made_at = here()
            else:
                group.schedule_stepped_at = group.schedule_stepped_at or here()
        return original(schedule, *args, **kwargs)

    def _add_group(self, original: Any, optimizer: Any, group: dict[str, Any]) -> None:
        original(optimizer, group)
        if not self._operations.is_hooked:
            return
        self._modules.find_plain_weights()
        for weight in optimizer.param_groups[-1]["params"]:
            if id(weight) not in self._tensors.variables and not torch.nn.parameter.is_lazy(weight):
                self._tensors.make_variable(weight, trained=weight.requires_grad)
            if variable := self._tensors.variables.get(id(weight)):
                self._gradients.optimized.add(variable)
        if _type_of(optimizer):
            self._operations.session.expect(self._groups(optimizer)[0])
        else:
            self._has_traced_one = True
            optimizer.state.default_factory = lambda: _State(self, optimizer)

    def _before(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A closure computes the gradients inside `step`, so the update begins only after it."""
        if not self._operations.is_hooked or not _type_of(optimizer) or self._running is optimizer:
            return None
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            return self._begin(optimizer)

        def closure_then_update() -> Any:
            loss = closure()
            self._begin(optimizer)
            return loss

        return args[:1], {**kwargs, "closure": closure_then_update}

    def _begin(self, optimizer: Any) -> None:
        operations, kind = self._operations, _type_of(optimizer)
        assert kind is not None
        self._running, self._was_on, self._events = optimizer, operations.is_on, []
        operations.suspend()
        operations.locate()
        marks = _marks(optimizer)
        for group, settings in zip(self._groups(optimizer), optimizer.param_groups):
            weights = [weight for weight in settings["params"] if weight.grad is not None and self._was_on]
            variables = {weight: self._tensors.view_of(weight).variable for weight in weights}
            gradients = {
                variable: self._tensors.operand(weight.grad, with_gradient=True)
                for weight, variable in variables.items()
                if variable is not None
            }
            state = self._state(optimizer, group, variables) if self._trace.keeping else {}
            self._events.append(self._trace.optimize(group, _options(kind, settings), gradients, state.copy))
            idle = (self._tensors.variables.get(id(weight)) for weight in settings["params"] if weight.grad is None)
            self._events[-1].is_disturbed = marks != self._marks.get(id(optimizer), marks)
            self._events[-1].idle = list(filter(None, idle))
            if not gradients:  # What made the update do nothing says more than its own line.
                self._events[-1].place = self._cleared_at or self._events[-1].place
            self._counts[group] = self._counts.get(group, 0) + 1

    def _state(self, optimizer: Any, group: Optimizer, variables: dict[torch.Tensor, Variable | None]) -> dict:
        state: dict[tuple[Variable | None, str], Any] = {}
        for weight, variable in variables.items():
            for slot, item in optimizer.state.get(weight, {}).items():
                if item is not None:
                    key = {"step": (None, "iterations"), "mu_product": (None, slot)}.get(slot, (variable, slot))
                    state[key] = self._operations.copy(item) if isinstance(item, torch.Tensor) else item
        state.setdefault((None, "iterations"), max(self._counts.get(group, 0), bool(state)))  # SGD does not count.
        return state

    def _after(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        operations, session = self._operations, self._operations.session
        if self._running is not optimizer or not operations.is_hooked:
            return
        self._running, self._marks[id(optimizer)] = None, _marks(optimizer)
        self._trace.updated(*self._events)
        self._events = []
        weights = (weight for group in optimizer.param_groups for weight in group["params"] if weight.grad is not None)
        self._gradients.check_finite(weights)
        if session.skipping and not self._has_traced_one:
            return
        if not self._was_on:
            self._tensors.forget_all()
        operations.start()

    def store(self, optimizer: Any, state: dict[str, Any], slot: str, item: Any) -> None:
        """Makes variables of the tensors that a traced optimizer keeps."""
        if not isinstance(item, torch.Tensor) or not self._operations.is_on or item is state.get(slot):
            return
        with self._operations.paused():
            if isinstance(old := state.get(slot), torch.Tensor):
                self._tensors.replace(old, item)
                self._modules.slots.pop(id(old), None)
            elif (view := self._tensors.find(item)) is None or not self._tensors.is_learned(view) or not item.any():
                self._tensors.make_variable(item, trained=False)
            weights = (weight for weight, other in optimizer.state.items() if other is state)
            if id(item) in self._tensors.variables and (weight := next(weights, None)) is not None:
                self._modules.slots[id(item)] = weight, slot


class _State(dict):
    """What a traced optimizer keeps for one weight. It is copied and saved as a plain dictionary."""

    def __init__(self, optimizers: Optimizers, optimizer: Any) -> None:
        self._optimizers, self._optimizer = optimizers, optimizer

    def __setitem__(self, slot: str, item: Any) -> None:
        self._optimizers.store(self._optimizer, self, slot, item)
        super().__setitem__(slot, item)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
