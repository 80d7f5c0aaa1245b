"""Writes a program as a config, with its weights and data."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .fields import STEPS_FILE, Fields
from .files import WEIGHTS_FILE, write_config, write_weights
from .fold import Folder, refusals
from .naming import Names, plain
from .places import Place
from .program import SCHEDULED, Program
from .steps import values_of
from .values import Assign, Backward, Effect, Event, Kind, Optimize, Optimizer, Refusal, Value, Variable


class Writer:
    def __init__(self, program: Program) -> None:
        program.settle()
        if refused := program.refused():
            raise Refusal(f"its step has operations that tapdbg cannot take:\n{refusals(refused)}")
        self.program = program
        self.updates = [event for event in program.events if isinstance(event, Optimize)]
        self._reached = {x for event in program.events if isinstance(event, Backward) for x in event.gradients}
        self._frozen: set[Value] = set()
        self._scaled = {event: scale for event in self.updates if (scale := _common_scale(event)) is not None}
        operands = [x for event in program.events for x in self._operands(event)]
        self.values = program.values([*operands, *program.extras.values()])
        everything = program.values()
        self._settle_frozen(everything)
        self._starts = {x.variable: x for x in reversed(everything) if x.kind is Kind.VARIABLE and x.variable}
        layers = {plain(x.owner.name) for x in self.values if x.kind is Kind.LAYER and x.owner}
        self.names = Names()
        self.variables: dict[Variable, str] = {}
        for variable in dict.fromkeys(value.variable for value in everything if value.variable):
            name = plain(variable.name)
            self.variables[variable] = self.names.fresh(f"{name}.weight" if name in layers else name)
        self.losses = list(dict.fromkeys(event.loss for event in program.events if isinstance(event, Backward)))
        self.names.choose(self.values, self.losses)
        self._optimizers = self._name_optimizers()
        gradients = [x for x in self.values if x.kind is Kind.GRADIENT or re.search(r"\bgrad\(", x.text)]
        passes = [event for event in program.events if isinstance(event, Backward)]
        self._last_gradient = max([0, *(value.time for value in gradients), *(event.time for event in passes)])
        self._fields = Fields(program, self.names)
        self.folder = self._fold()

    def write(self, folder: Path, inference_mode: tuple[int, Place] | None = None) -> None:
        optimizers = self._optimizer_options()
        places = [*self._optimizer_places(), *self._module_places()]
        code_of = {key: self.folder.quote(place) for key, place in places if place}
        mode = inference_mode and {"step": inference_mode[0], "code": self.folder.quote(inference_mode[1])}
        declared = [variable for variable in self._starts if not variable.in_layer]
        declared.sort(key=list(self.variables).index)
        buffers = {self.variables[x]: list(x.shape) for x in declared if not x.trained}
        buffers.update({name: list(array.shape) for name, array in self._fields.constants.items()})
        data = self._fields.section()
        config = {
            "data": data,
            "parameters": {self.variables[x]: list(x.shape) for x in declared if x.trained},
            "buffers": buffers,
            "step": self.folder.statements,
            **({"optimizer": optimizers[""]} if "" in optimizers else {"optimizers": optimizers}),
            "aliases": self.folder.aliases,
            "code": {file: dict(sorted(x.items(), key=lambda e: int(e[0]))) for file, x in self.folder.code.items()},
            "code_of": code_of,
            "inference_mode": mode,
            "weights": WEIGHTS_FILE,
            "epochs": data["batches"]["first_epoch"] + len(data["batches"]["sizes"]) - 1,
        }
        write_weights(folder, {**self._state(), **self._fields.constants})
        np.savez(folder / STEPS_FILE, **self._fields.arrays)
        write_config(folder, {key: section for key, section in config.items() if section})

    def is_first(self, value: Value) -> bool:
        """Whether this is a variable as the step finds it."""
        return value.variable is not None and self._starts[value.variable] is value

    def _settle_frozen(self, values: Iterable[Value]) -> None:
        """A layer that was never trainable is written as frozen, unless the script took its gradients all the same."""
        for value in values:
            weights = {x.variable for x in value.operands if x.variable}
            if value.owner is None or value.owner.is_trainable is not False or not weights or weights & self._reached:
                continue
            for weight in weights:
                weight.trained = False
            if value.kind is Kind.LAYER:
                self._frozen.add(value)

    def _operands(self, event: Event) -> list[Value]:
        """The values that an event's statement mentions, and the gradients that it makes."""
        if isinstance(event, Optimize):
            if event in self._scaled:
                return [self._scaled[event], *(product.operands[0] for product in event.gradients.values())]
            return list(event.gradients.values())
        return [event.value] if isinstance(event, Assign) else values_of(event)

    def _fold(self) -> Folder:
        events, leaves = self.program.events, {}
        for value in self.values:
            if value.variable is not None:
                leaves[value] = self.variables[value.variable] + (".grad" if value.kind is Kind.GRADIENT else "")
            elif self.program.is_stored(value):
                leaves[value] = self._fields.read(value)
        pinned = {*self.losses, *self._outdated(), *self._scaled.values()}
        pinned.update(x for x in self.program.extras.values() if x not in leaves)
        times = [event.time for event in events]
        used = {operand for value in self.values if value not in leaves for operand in value.operands}
        for event in events:
            for value in self._operands(event):
                apart = bisect.bisect(times, value.time) != bisect.bisect_left(times, event.time)
                if value not in leaves and (value in used or apart or value.place != event.place):
                    pinned.add(value)
                used.add(value)
        folder = Folder(self.values, self.names, leaves, self._template, pinned, times)
        items: list[Value | Event] = [*self.values, *events]
        for item in sorted(items, key=lambda item: item.time):
            if isinstance(item, Value):
                folder.add(item)
                if item in self._frozen and folder.statements[-1]["type"] != "shared":
                    folder.statements[-1]["trainable"] = False
            elif not isinstance(item, Effect):
                for statement in self._statements(item, folder.text):
                    folder.write(statement, item.place)
        return folder

    def _template(self, value: Value) -> str:
        """After the last gradient, there is none to stop."""
        if value.text == "stop_gradient($0)" and value.time > self._last_gradient:
            return "$0"
        return self._fields.template(value)

    def _outdated(self) -> Iterable[Value]:
        """The variables and gradients that are still used after they have changed, and so need a copy."""
        changes: dict[tuple[Kind, Variable | None], list[int]] = defaultdict(list)
        for event in self.program.events:
            if isinstance(event, Assign):
                changes[Kind.VARIABLE, event.variable].append(event.time)
            elif not isinstance(event, Effect):
                for weight in event.gradients:
                    changes[Kind.GRADIENT if isinstance(event, Backward) else Kind.VARIABLE, weight].append(event.time)
        uses = [(x, value.time) for value in self.values if value.kind is Kind.EXPRESSION for x in value.operands]
        uses += [(x, event.time) for event in self.program.events for x in self._operands(event)]
        for value, time in uses:
            if value.variable and any(value.time < change < time for change in changes[value.kind, value.variable]):
                yield value

    def _statements(self, event: Assign | Backward | Optimize, text: dict[Value, str]) -> Iterable[dict[str, Any]]:
        if isinstance(event, Assign):
            yield {"assign": self.variables[event.variable], "value": text[event.value]}
        elif isinstance(event, Backward):
            added_to = self.program.added_to(event)
            if not self._reached and any(variable.trained for variable in self._starts):
                yield {"backward": text[event.loss]}  # The loss is cut off from every weight.
            for adds in (False, True):
                weights = [weight for weight in event.gradients if (weight in added_to) == adds]
                if weights:
                    yield {"backward": text[event.loss], "weights": self._pattern(weights), "accumulate": adds}
        elif self._is_written(event):
            listed = [*event.gradients, *self._unreached(event)]
            statement: dict[str, Any] = {"optimize": [] if self._was_cleared(event) else self._pattern(listed)}
            if self._optimizers[event.optimizer]:
                statement["optimizer"] = self._optimizers[event.optimizer]
            gradients = dict(event.gradients)
            if event in self._scaled:
                statement["scale"] = text[self._scaled[event]]
                gradients = {weight: product.operands[0] for weight, product in gradients.items()}
            own = {self.variables[w]: text[x] for w, x in gradients.items() if text[x] != f"{self.variables[w]}.grad"}
            yield {**statement, "gradients": own} if own else statement

    def _is_written(self, event: Optimize) -> bool:
        """An update that does nothing is written too, if that is a fault of the script."""
        return bool(event.gradients or self._unreached(event)) or self._was_cleared(event)

    def _unreached(self, event: Optimize) -> list[Variable]:
        """The weights that get no gradient. They are listed, to tell them from those that the optimizer lacks."""
        return [x for x in event.idle if x.trained and x in self._starts and x not in self._reached]

    def _was_cleared(self, event: Optimize) -> bool:
        """Whether it found none of the gradients that were taken for it. It then lists no weights."""
        updated = {weight for other in self.updates for weight in other.gradients}
        return not event.gradients and bool(self._reached.intersection(event.idle) - updated)

    def _module_places(self) -> Iterable[tuple[str, Place | None]]:
        for value in self.values:
            if value in self.names.outputs and value.owner is not None:
                yield f"step.{self.names.of[value][0]}", value.owner.made_at

    def _optimizer_places(self) -> Iterable[tuple[str, Place | None]]:
        """A rate that changes within an epoch has the line that steps its schedule, and any other its making."""
        steps = self.program.instances
        if self.updates and not self._optimizers:  # It has the weights of another model.
            yield "optimizer", self.updates[0].optimizer.made_at
        for index, event in enumerate(self.updates):
            if not self._is_written(event):
                continue
            optimizer = event.optimizer
            key = f"optimizers.{self._optimizers[optimizer]}" if self._optimizers[optimizer] else "optimizer"
            rates = {(step.epoch, step.options[index].get("learning_rate")) for step in steps}
            moves_within = len(rates) > len({epoch for epoch, _ in rates})
            yield key, optimizer.made_at
            if len({rate for _, rate in rates}) > 1 or not any(rate for _, rate in rates):
                yield (
                    f"{key}.learning_rate",
                    optimizer.schedule_stepped_at if moves_within else optimizer.schedule_made_at,
                )

    def _pattern(self, weights: list[Variable]) -> str | list[str]:
        """The shortest way to list some of the parameters."""
        chosen = dict.fromkeys(self.variables[weight] for weight in weights)
        others = [name for x, name in self.variables.items() if x.trained and name not in chosen]
        if not others:
            return "**"
        shared = {name[: dot.start()] for name in others for dot in re.finditer(r"\.", name)}
        patterns = []
        for name in chosen:
            prefixes = (name[: dot.start()] for dot in re.finditer(r"\.", name))
            patterns.append(next((f"{prefix}.**" for prefix in prefixes if prefix not in shared), name))
        return list(dict.fromkeys(patterns))

    def _name_optimizers(self) -> dict[Optimizer, str]:
        """A lone optimizer has no name."""
        optimizers = list(dict.fromkeys(event.optimizer for event in self.updates if self._is_written(event)))
        taken = Names()
        return {x: taken.fresh(plain(x.name).replace(".", "_")) if len(optimizers) > 1 else "" for x in optimizers}

    def _optimizer_options(self) -> dict[str, dict[str, Any]]:
        sections: dict[str, dict[str, Any]] = {}
        for index, event in enumerate(self.updates):
            if not self._is_written(event):
                continue
            name, options = self._optimizers[event.optimizer], dict(event.options)
            for key in set(SCHEDULED).intersection(options):
                numbers = [step.options[index][key] for step in self.program.instances]
                if any(number != numbers[0] for number in numbers):
                    stem = "lr" if key == "learning_rate" else key
                    options[key] = self._fields.series(numbers, f"{name}_{stem}" if name else stem)
            if sections.setdefault(name, options) != options:
                raise Refusal(f"the optimizer at {event.place} changes its options within a step")
        return sections

    def _state(self) -> dict[str, np.ndarray]:
        """The variables, the optimizers' state and the gradients so far, before the first step."""
        state = {self.variables[variable]: value.data for variable, value in self._starts.items()}
        reached: set[Variable] = set()
        for event in self.program.events:
            if isinstance(event, Backward):
                for weight, gradient in event.added_to.items():
                    if weight not in reached and gradient is not None:
                        state[f"{self.variables[weight]}.kept_grad"] = gradient
                reached.update(event.gradients)
        for event in {event.optimizer: event for event in reversed(self.updates) if event.gradients}.values():
            prefix = f"{self._optimizers[event.optimizer]}.optimizer".lstrip(".")
            for (owner, slot), tensor in event.state.items():
                if owner is None or owner in event.gradients:
                    state[f"{self.variables[owner] if owner else prefix}.{slot}"] = tensor
        return {name: np.asarray(self.program.to_array(tensor)) for name, tensor in state.items()}


def _common_scale(event: Optimize) -> Value | None:
    """The one number by which every gradient has been multiplied, as clipping does."""
    products = list(event.gradients.values())
    if not products or any(x.text != "$0 * $1" or x.operands[1].known_shape != () for x in products):
        return None
    scales = {product.operands[1] for product in products}
    return scales.pop() if len(scales) == 1 else None
