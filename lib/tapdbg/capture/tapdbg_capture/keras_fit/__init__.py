"""Captures Keras's `fit` on arrays as a whole run: the model, the data, and the arguments and callbacks of `fit`.

A model of built-in layers goes through `tapdbg import`. Any other is traced into a `step` and a `test_step`. Whatever
neither form can hold is a Refusal. That leaves the model as it was, so the script can go on and have its steps kept.
"""

from __future__ import annotations

import contextlib
import linecache
import re
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from tensorflow.python.ops import gen_logging_ops

from ..files import write_config, write_weights
from ..self_check import Mismatch
from ..values import Refusal
from .arrays import DATA_FILE, is_on_arrays, splits_of
from .built_in_model import describe_built_in
from .callbacks import add_callbacks
from .check import Check
from .draft import Draft, Fit, is_keras, made_at, note_places, overridden, replaced
from .traced_model import describe_traced

if TYPE_CHECKING:
    from ..tf_recorder.recorder import Recorder

__all__ = ["capture", "note_places"]


def capture(
    recorder: Recorder, keras: Any, original: Callable[..., Any], model: Any, arguments: dict[str, Any]
) -> None:
    """Ends the process, or returns if the steps are to be kept one by one. The recorder must be muted."""
    session = recorder.session
    script, folder = session.request.script, session.request.folder
    if not is_on_arrays(arguments["x"]) or getattr(model, "optimizer", None) is None:
        return
    try:
        with _without_prints():
            fit = Fit(recorder, keras, model, arguments, *splits_of(arguments))
            draft = _describe(fit)
            _write(fit, draft)
            check = Check(fit, draft)
    except Exception as error:  # If the script is at fault, Keras will now say so in its own words.
        for file in folder.iterdir():
            file.unlink()
        reason = str(error).strip() if isinstance(error, (Refusal, Mismatch)) else _first_line(error)
        session.note(f"the steps of `fit` are kept one by one, without validation and callbacks, because {reason}")
        return
    try:
        with _without_prints():
            agreement = check.against(original)
    except Mismatch as error:
        session.fail(f"{script} cannot be captured: {error}; --steps 1: would keep the script's own steps")
    except Exception as error:
        traceback.print_exc()
        session.fail(f"{script} failed with {_first_line(error)} in the first step of `fit`")
    for warning in dict.fromkeys(draft.warnings):
        session.warn(warning)
    for note in draft.notes:
        session.note(note)
    session.note(f"captured `fit` at {fit.place or script}, with tapdbg's own shuffles and draws; {agreement}")
    session.leave()


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def _without_prints() -> contextlib.AbstractContextManager[None]:
    """The batches that are tried are not the script's."""
    return replaced(gen_logging_ops, "print_v2", lambda *_, **__: None)


def _describe(fit: Fit) -> Draft:
    model, arguments = fit.model, fit.arguments
    if methods := overridden(model, "train_step", "test_step", "make_train_function"):
        raise Refusal(f"the model has its own {methods[0]}")
    if (
        arguments["steps_per_epoch"] not in (None, -(-fit.train.rows // fit.batch_size))
        or arguments["validation_steps"]
    ):
        raise Refusal("steps_per_epoch or validation_steps is given")
    for layer in fit.layers():
        if layer.compute_dtype in ("float16", "bfloat16"):
            raise Refusal(f"the layer '{layer.name}' computes in {layer.compute_dtype}")
    if not model.built or not all(layer.built for layer in getattr(model, "layers", ())):
        model(fit.train.tensors(fit.batch_size)[0], training=False)
    draft = None
    if all(is_keras(type(layer)) and type(layer).__name__ != "Lambda" for layer in fit.layers()):
        with contextlib.suppress(Refusal):
            draft = describe_built_in(fit)
    draft = draft or describe_traced(fit)
    first_epoch = arguments["initial_epoch"]
    if arguments["epochs"] <= first_epoch:
        raise Refusal("it is given no epochs")
    if first_epoch:
        draft.notes.append(f"initial_epoch is {first_epoch}, so epoch 1 here is Keras's epoch {first_epoch + 1}")
    draft.config.update(epochs=arguments["epochs"] - first_epoch, batch_size=fit.batch_size)
    add_callbacks(fit, draft)
    return draft


def _places_of_keys(fit: Fit, draft: Draft) -> dict[str, str]:
    """A loss that is given by its name is made by `compile`."""
    loss = made_at(fit.model.loss) or made_at(getattr(fit.model, "_compile_loss", None))
    places = {
        "data": fit.place,
        "epochs": fit.place,
        "batch_size": fit.place,
        "optimizer": made_at(fit.model.optimizer),
    }
    places.update(dict.fromkeys(("loss", "metrics"), loss))
    return {key: draft.code(place)["code"] for key, place in places.items() if place and key in ("data", *draft.config)}


def _write(fit: Fit, draft: Draft) -> None:
    folder = fit.folder
    data, arrays = draft.layout.data(fit.train, fit.validation, DATA_FILE)
    if not fit.arguments["shuffle"]:
        data["shuffle"] = False
    np.savez(folder / DATA_FILE, **arrays)
    config = {"data": data, **draft.config, "code_of": _places_of_keys(fit, draft)}
    code: dict[str, dict[str, str]] = {}
    for place in sorted(draft.places):
        file, line = re.split(r":(?=\d+$)", str(place))
        code.setdefault(file, {})[line] = linecache.getline(*place).strip()
    aliases = {alias: name for alias, name in draft.aliases.items() if name not in ("", alias)}
    draft.config = {**config, "aliases": aliases, "code": code}
    draft.config = {key: item for key, item in draft.config.items() if item not in ({}, [])}
    write_config(folder, draft.config)
    write_weights(folder, draft.tensors)
