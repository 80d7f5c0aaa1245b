"""Measures tapdbg's speed, memory and sizes. docs/performance.md has the method and the figures."""

import argparse
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from environments import HERE, python_of
from network_parts import captured, compiling, depth, networks, resnet
from timing import Bench, compare, megabytes_in, peak_megabytes, seconds, show, warmed
from workloads import MODES, WORKLOADS

FASHION = HERE.parents[1] / "configs/fashion-mnist.json"


def peer_step(peer, name, mode, data):
    command = [python_of(peer), "-B", HERE / "peer.py", peer, name, mode, data]
    return lambda: float(subprocess.check_output(command))


def against(bench, names, modes):
    for name, work in WORKLOADS.items():
        plain = bench.step(name)
        others = [peer_step(peer, name, mode, bench.data(name)) for mode in modes for peer in names]
        base, *times = bench.medians(warmed(plain), *others, rounds=3)
        for number, mode in enumerate(modes):
            # Watching costs less than the machine varies over a minute, so its cost comes from neighbouring runs.
            before, after = bench.paired(plain, bench.step(name, *work.watching(mode))) if mode != "plain" else (1, 1)
            own, others = base * after / before, times[number * len(names) :][: len(names)]
            cells = "".join(f"  {peer} {time:9.1f}" for peer, time in zip(names, others, strict=True))
            verdict = f"speed-up {min(others) / own:6.2f}  GFLOP/s {work.flops / own / 1e3:4.0f}"
            print(f"  {name:8}{mode:7}{cells}  tapdbg {own:9.1f}  {verdict}", flush=True)


def peers(bench):
    """Microseconds a step beside JAX and PyTorch, which micromamba installs"""
    against(bench, ["jax", "pytorch"], MODES)


def keras(bench):
    """Microseconds a step beside Keras in graph mode, which micromamba installs"""
    against(bench, ["keras"], ["plain"])


def capture(bench):
    """A PyTorch script's own time a step, under capture --until nonfinite"""
    python, script = python_of("pytorch"), HERE / "deep_cnn.py"

    def step(*command):
        Path("seconds").unlink(missing_ok=True)
        subprocess.run([*command, "seconds"], env=os.environ | {"TAPDBG_PYTHON": str(python)}, capture_output=True)
        return float(Path("seconds").read_text()) * 1e3

    watched = [bench.binary, "capture", script, "-o", "dump", "--until", "nonfinite", "--"]
    times = bench.medians(lambda: step(python, "-B", script), lambda: step(*watched))
    compare("five convolutions with batch normalization", *times, "ms")


def startup(bench):
    """The whole Iris example, against starting Python"""
    python, own = bench.medians(
        lambda: seconds("/usr/bin/python3", "-c", "import json"), lambda: seconds(*bench.train()), rounds=101
    )
    compare("python3 -c 'import json' -> tapdbg train", python * 1e3, own * 1e3, "ms")


def watching(bench):
    """The cost of statistics and of values"""
    for name, work in WORKLOADS.items():
        plain = bench.step(name)
        for mode in MODES[1:]:
            compare(f"{name}: nothing -> {mode}", *bench.paired(plain, bench.step(name, *work.watching(mode))))


def blame(bench):
    """The cost of looking for values that are not finite"""
    for name in WORKLOADS:
        compare(f"{name}: off -> on", *bench.paired(bench.step(name, "--on-nonfinite=continue"), bench.step(name)))


def expressions(bench):
    """A loss written as an expression, against the built-in one"""
    written = {
        "mean_squared_error": "mean(square(y_pred - y_true), axis=-1)",
        "categorical_crossentropy": "-sum(y_true * log(clip(y_pred, 1e-7, 1)), axis=-1)",
    }
    for name in ("tiny", "tabular", "mnist"):
        labels = "--set=data.labels=one_hot"
        for builtin, expression in written.items():
            steps = [bench.step(name, labels, loss=loss) for loss in (builtin, expression)]
            compare(f"{name}: {builtin}", *bench.paired(*steps))


def layers(bench):
    """Other layers and optimizers on the mnist workload, against ReLU and Adam"""
    *hidden, last = WORKLOADS["mnist"].config(Path())["model"]
    changes = {}
    for added in ({"type": "dropout", "rate": 0.3}, {"type": "batch_normalization"}, {"type": "layer_normalization"}):
        changes[added["type"]] = {"model": [each for layer in hidden for each in (layer, added)] + [last]}
    for activation in ("gelu", "silu", "selu", "tanh", "softplus"):
        changes[activation] = {"model": [layer | {"activation": activation} for layer in hidden] + [last]}
    for optimizer in ("sgd", "adamw", "rmsprop", "adagrad", "adadelta", "adamax", "nadam"):
        changes[optimizer] = {"optimizer": optimizer}
    plain = bench.step("mnist")
    for label, change in changes.items():
        compare(label, *bench.paired(plain, bench.step("mnist", **change)))


def sharing(bench):
    """Two runs at once, against one after the other"""

    def compare_runs(name, epochs):
        command = bench.train(bench.config(name), "--epochs", epochs)
        in_turn, at_once = bench.paired(
            lambda: seconds("sh", "-c", '"$@" && "$@"', "sh", *command),
            lambda: seconds("sh", "-c", '"$@" & "$@" && wait $!', "sh", *command),
        )
        compare(name, in_turn, at_once, "s")

    for name, epochs in {"tiny": 50, "tabular": 10, "mnist": 2, "wide": 1}.items():
        compare_runs(name, epochs)


def scaling(bench):
    """Ten times as much of each thing, for the whole process"""
    work = WORKLOADS["tabular"]

    def watches(count):
        return [f"--watch=layer2 + {i}" for i in range(count)] + ["--show=stats"]

    runs = {
        "rows": lambda n: [bench.config(replace(work, steps=n * 1000))],
        "steps": lambda n: [bench.config(work), "--epochs", n * 2],
        "watches": lambda n: [bench.config(work), *watches(n * 100)],
    }
    for label, words in runs.items():
        commands = [bench.train(*words(n), "--out=out.jsonl") for n in (1, 10)]
        compare(label, *bench.medians(*(lambda command=command: seconds(*command) for command in commands)), "s")


def host(bench):
    """A round trip to a Python function, for a tensor of 320 numbers"""
    Path("same.py").write_text("def same(a):\n    return a\n")
    os.environ.setdefault("TAPDBG_PYTHON", "/usr/bin/python3")
    flags = ["--function=same=same.py:same", "--show=stats"]
    without, calling = bench.paired(*(bench.step("tiny", *flags, "--watch", w) for w in ("layer2", "same(layer2)")))
    show("round trip", calling - without, "µs")


def fashion(bench):
    """The Fashion-MNIST example, from start to exit"""
    show("time", *bench.medians(lambda: seconds(*bench.train(FASHION))), "s")
    show("memory", peak_megabytes(*bench.train(FASHION)), "MB")


def recording(bench):
    """The cost of --record, its size, and the time to reach a step"""

    def clear():
        shutil.rmtree("run", ignore_errors=True)

    def recorded(*flags):
        clear()
        return seconds(*bench.train(FASHION, "--record=run", *flags))

    for name in ("tiny", "tabular"):  # The others would reach no checkpoint in the steps that are timed.
        compare(f"{name}: off -> on", *bench.paired(bench.step(name), bench.step(name, "--record=run", before=clear)))
    compare("Fashion-MNIST: off -> on", *bench.paired(lambda: seconds(*bench.train(FASHION)), recorded), "s")
    size = megabytes_in("run")

    def reach(step):
        return lambda: seconds(bench.binary, "eval", "loss", "--run=run", "--quiet", "--at", step)

    first, *others = bench.medians(*map(reach, [1, *range(50, 2345, 97), 2345]), rounds=3)
    show("loading the data and reaching step 1", first, "s")
    show("the slowest of 25 other steps, less that", max(others) - first, "s")
    recorded("--epochs=50")
    compare("size: 5 -> 50 epochs", size, megabytes_in("run"), "MB")


def write_tables(count, megabytes):
    """Rows of 32 features with six decimals, and a label. The files are links to one."""
    random = np.random.default_rng(0)
    rows = int(megabytes * 1e6 / 305)
    table = np.column_stack([random.standard_normal((rows, 32)), random.integers(0, 2, rows)])
    header = ",".join([*(f"f{i}" for i in range(32)), "label"])
    shutil.rmtree("tables", ignore_errors=True)
    os.mkdir("tables")
    np.savetxt("tables/0.csv", table, ["%.6f"] * 32 + ["%d"], ",", header=header, comments="")
    for i in range(1, count):
        os.link("tables/0.csv", f"tables/{i}.csv")
    return megabytes_in("tables")


def tables(bench):
    """Reading CSV on one core, and streaming 2 GB in a thousand files with data.memory at 64 MiB"""
    data = {"train": "tables/*.csv", "target": "label"}
    size = write_tables(8, 25)
    command = ["taskset", "-c", min(os.sched_getaffinity(0))]
    command += bench.train(bench.config("tabular", data=data), "--max-steps=1")
    show("reading", size / bench.medians(lambda: seconds(*command))[0], "MB/s")
    show("streamed data", write_tables(1000, 2), "MB")
    command = bench.train(bench.config("tabular", data=data | {"memory": "64MiB"}), "--epochs=1")
    show("memory, with 32 descriptors", peak_megabytes("prlimit", "--nofile=32", *command), "MB")


def memory(bench):
    """Memory, for ten times the steps"""
    command = bench.train(bench.config("tiny"), "--watch=**", "--show=stats", "--watch=ema(loss, 0.9)", "--epochs")
    compare("watching everything", *(peak_megabytes(*command, epochs) for epochs in (3, 30)), "MB")
    peaks = []
    for epochs in (30, 300):
        seconds(*bench.train(bench.config("tiny"), "--watch=layer*", "--out=out.jsonl", "--epochs", epochs))
        peaks.append(peak_megabytes(bench.binary, "diff", "out.jsonl", "out.jsonl"))
    compare(f"diff, up to {os.path.getsize('out.jsonl') / 1e9:.1f} GB a stream", *peaks, "MB")


OWN = [startup, watching, blame, expressions, layers, sharing, scaling, depth, host, fashion, recording, tables, memory]
PARTS = {part.__name__: part for part in [*OWN, capture, peers, keras, networks, captured, resnet, compiling]}


def main():
    listing = "\n".join(f"  {name:12} {part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        "./dev bench", epilog=f"parts:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary", type=os.path.abspath, help=argparse.SUPPRESS)
    parser.add_argument("parts", nargs="*", help="default: all")
    parser.add_argument(
        "--rounds", type=int, default=5, help="runs for a median; a ratio takes up to five times as many (default 5)"
    )
    options = parser.parse_intermixed_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"no part is called {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        bench = Bench(options.binary, options.rounds)
        for name in options.parts or PARTS:
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            PARTS[name](bench)


if __name__ == "__main__":
    main()
