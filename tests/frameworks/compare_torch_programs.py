"""Runs random programs in PyTorch and, as the recorder translates them, in tapdbg. Prints a report in JSON.

compare_torch_programs.py TAPDBG FOLDER FIRST_SEED END_SEED [PATTERN]
"""

import json
import re
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "lib/tapdbg/capture"))

from tapdbg_capture.files import WEIGHTS_FILE, write_config, write_weights
from tapdbg_capture.fold import Folder, refusals
from tapdbg_capture.naming import Names
from tapdbg_capture.self_check import Mismatch, run_tapdbg
from tapdbg_capture.steps import walk
from tapdbg_capture.torch_ops import TABLE
from tapdbg_capture.torch_recorder.operations import Operations
from tapdbg_capture.torch_recorder.tensors import dtype_of
from tapdbg_capture.trace import Trace
from tapdbg_capture.values import Kind, Refusal
from torch_programs import PROGRAMS, REFUSED, Draw

PROGRAMS_IN_A_STEP = 40
exercised = set()


def counted(name, translation):
    def translate(*args, **kwargs):
        exercised.add(name)
        return translation(*args, **kwargs)

    return translate


def new_recorder():
    trace, names = Trace(), SimpleNamespace(visit=lambda frames: None, exported=lambda value, number: None)
    recorder = Operations(SimpleNamespace(trace=trace, names=names, request=SimpleNamespace(until_nonfinite=False)))
    recorder.has_trained = True
    trace.to_array = recorder.to_array
    recorder.tensors.adopt = lambda x, origin: trace.outside(recorder.copy(x), x.shape, dtype_of(x))
    return recorder


def traced(recorder, program, seed, prefix):
    """The results of a program by name, each as a value and as PyTorch's tensor."""
    r, tensors, trace = Draw(seed, recorder), recorder.tensors, recorder.trace
    trace.events.clear()
    recorder.start()
    try:
        result = program(r)
    finally:
        recorder.suspend()
    outputs = list(result) if isinstance(result, (list, tuple)) else [result]
    found = {f"{prefix}_output{i}": (tensors.operand(y), y) for i, y in enumerate(outputs)}
    for i, buffer in enumerate(r.buffers):
        for event in trace.events:
            if event.variable is tensors.variables[id(buffer)]:
                found[f"{prefix}_buffer{i}"] = event.value, buffer
    if pairs := [(value, y, torch.rand_like(y) + 0.5) for value, y in found.values() if y.requires_grad]:
        terms = [f"sum({value} * {trace.outside(seed, seed.shape)})" for value, _, seed in pairs]
        total = trace.compute(" + ".join(terms), ())
        _, ys, seeds = zip(*pairs, strict=True)
        gradients = torch.autograd.grad(ys, r.weights, seeds, allow_unused=True)
        for i, (x, gradient) in enumerate(zip(r.weights, gradients, strict=True)):
            if gradient is not None:
                value = trace.compute(f"grad({total}, {tensors.operand(x)})", x.shape)
                found[f"{prefix}_gradient{i}"] = value, gradient
    return found


def written(recorder, results):
    """The statements that assign the results, and the arrays that they read."""
    values = walk(value for value, _ in results.values())
    if refused := [value for value in values if value.kind is Kind.REFUSED]:
        raise Refusal(refusals(refused))
    leaves = {value: f"w{value.time}" for value in values if value.kind is not Kind.EXPRESSION}
    folder = Folder(values, Names(results), leaves, lambda value: value.text)
    for value in values:
        folder.add(value)
    lines = [*folder.statements, *(f"{name} = {folder.text[value]}" for name, (value, _) in results.items())]
    return lines, {name: recorder.to_array(value.data) for value, name in leaves.items()}


def run(recorder, results, tapdbg, folder):
    lines, arrays = written(recorder, results)
    write_weights(folder, {**arrays, "trained": np.zeros(1)})
    np.save(folder / "x.npy", np.zeros((1, 1), np.float32))
    step = [*lines, "loss = sum(trained)", {"backward": "loss"}, {"optimize": "**"}]
    buffers = {name: list(array.shape) for name, array in arrays.items()}
    config = {"data": {"train": {"x": "x.npy"}}, "parameters": {"trained": [1]}, "buffers": buffers, "step": step}
    write_config(folder, {**config, "optimizer": "sgd", "weights": WEIGHTS_FILE})
    watches = {name: f"concatenate([shape({name}), ravel({name})])" for name in results}
    found = run_tapdbg(tapdbg, folder, list(watches.values()), 1)
    return {name: found[1, watch] for name, watch in watches.items()}


def differences(cases, tapdbg, folder):
    """Many programs share a step. If tapdbg refuses it, it is halved until the program at fault is found."""
    recorder, results, labels = new_recorder(), {}, {}
    try:
        for index, (name, seed) in enumerate(cases):
            found = traced(recorder, PROGRAMS[name], f"{name} {seed}", f"p{index}")
            results.update(found)
            labels.update({key: f"{name}, seed {seed}, {key.partition('_')[2]}" for key in found})
        ours = run(recorder, results, tapdbg, folder)
    except Exception as error:
        if len(cases) == 1:
            return [f"{cases[0][0]}, seed {cases[0][1]}: {error if isinstance(error, Mismatch) else repr(error)}"]
        half = len(cases) // 2
        return differences(cases[:half], tapdbg, folder) + differences(cases[half:], tapdbg, folder)
    faults = []
    for key, (_, tensor) in results.items():
        theirs = np.concatenate([tensor.shape, tensor.detach().double().numpy().ravel()])
        elements = np.abs(theirs[tensor.ndim :])
        rounding = 1e-5 * np.max(elements[elements < 1e6], initial=0.1)
        if ours[key].shape != theirs.shape:
            faults.append(f"{labels[key]}: the shape is {ours[key][:5]}..., not {list(tensor.shape)}")
        elif (wrong := ~np.isclose(ours[key], theirs, 1e-4, rounding, equal_nan=True)).any():
            faults.append(f"{labels[key]}: {ours[key][wrong][:4]} in tapdbg, {theirs[wrong][:4]} in PyTorch")
    return faults


def refusal_of(program):
    recorder = new_recorder()
    try:
        written(recorder, traced(recorder, program, 0, "p"))
    except Refusal as refusal:
        return str(refusal)
    return ""


def main(tapdbg, folder, first, end, pattern=""):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    TABLE.update({name: counted(name, translation) for name, translation in TABLE.items()})
    cases = [(name, seed) for seed in range(int(first), int(end)) for name in PROGRAMS if re.search(pattern, name)]
    faults = []
    for start in range(0, len(cases), PROGRAMS_IN_A_STEP):
        faults += differences(cases[start : start + PROGRAMS_IN_A_STEP], tapdbg, Path(folder))
    reasons = {words: refusal_of(program) for words, program in REFUSED.items()}
    report = {"programs": len(cases), "faults": faults, "unexercised": sorted(set(TABLE) - exercised)}
    print(json.dumps({**report, "refusals": reasons}, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
