"""The parts of the benchmark for convolution, recurrence, attention, and large or deep networks."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from environments import HERE, NetworkPeer, python_of
from networks import LARGE_NETWORKS, NETWORKS
from timing import compare, peak_megabytes, seconds
from workloads import Workload


def write_config(name, network):
    network.write_data(Path(name))
    path = Path(name) / "tapdbg.json"
    path.write_text(json.dumps(network.config(Path())))
    return path


def step_of(bench, config, steps, *flags):
    """A measure of seconds a step: a run of that many more steps, less a run of one just before it."""
    command = bench.train(config, "--out=out.jsonl", *flags, "--max-steps")

    def measure():
        start_up = seconds(*command, 1)
        return (seconds(*command, 1 + steps) - start_up) / steps

    return measure


def networks(bench):
    """Milliseconds a step of four networks beside PyTorch and Keras, which watch nothing"""
    names = ["pytorch", "keras-tensorflow", "keras-jax"]
    for name, network in NETWORKS.items():
        config = write_config(name, network)
        own = [step_of(bench, config, 2 * network.steps, "--epochs=3", *flags) for flags in ([], network.watching())]
        with ExitStack() as stack:
            peers = [stack.enter_context(NetworkPeer(peer, name)).step for peer in names]
            plain, stats, *others = (time * 1e3 for time in bench.paired(*own, *peers, most_rounds=2 * bench.rounds))
        cells = "".join(f"  {peer} {time:5.1f}" for peer, time in zip(names, others, strict=True))
        verdict = f"speed-ups {min(others) / plain:4.2f} {min(others) / stats:4.2f}"
        print(f"  {name:10}{cells}  plain {plain:5.1f}  stats {stats:5.1f}  {verdict}", flush=True)


def captured(bench):
    """A step of each of those networks, built in and captured from PyTorch"""
    environment = os.environ | {"TAPDBG_PYTHON": str(python_of("pytorch")), "PYTHONDONTWRITEBYTECODE": "1"}
    for name, network in NETWORKS.items():
        command = [bench.binary, "capture", HERE / "torch_networks.py", "-o", f"captured-{name}", "--quiet", "--", name]
        subprocess.run(command, env=environment, check=True)
        configs = write_config(name, network), f"captured-{name}/tapdbg.json"
        times = bench.paired(*(step_of(bench, config, network.steps - 1) for config in configs))
        compare(name, *(time * 1e3 for time in times), "ms")


def importing(bench, name):
    """The command that makes NAME/tapdbg.json of NAME.keras."""
    LARGE_NETWORKS[name].write_data(Path(name))
    return [
        bench.binary,
        "import",
        f"{name}.keras",
        "-o",
        name,
        f"--data={name}/x.npy",
        f"--target={name}/y.npy",
        "--quiet",
    ]


def resnet(bench):
    """A step of ResNet50 on 8 images beside Keras, and the memory for looking into it"""
    config = ["resnet50/tapdbg.json", "--set=batch_size=8", "--set=data.missing=keep"]
    with NetworkPeer("keras-tensorflow", "resnet50", "resnet50.keras") as keras:
        seconds(*importing(bench, "resnet50"))
        own = step_of(bench, config[0], 2, *config[1:], "--epochs=3")
        compare("Keras -> tapdbg", *bench.paired(keras.step, own, most_rounds=bench.rounds), "s")
    train = bench.train(*config, "--epochs=1")
    plain = peak_megabytes(*train)
    compare("Keras -> tapdbg", keras.megabytes, plain, "MB")
    compare("plain -> statistics of every name", plain, peak_megabytes(*train, "--watch=**", "--show=stats"), "MB")
    why = [bench.binary, "debug", *config, "--quiet", "--ex=goto 1", "--ex=why conv1_relu.grad[0, 50, 50, 0]"]
    compare("plain -> why, of the first layer's gradient", plain, peak_megabytes(*why), "MB")
    images = np.load("resnet50/x.npy")
    images[3, 100, 100, 1] = np.nan
    np.save("resnet50/x.npy", images)
    compare("plain -> blame, of one pixel", plain, peak_megabytes(*train, status=1), "MB")


def compiling(bench):
    """Keras's first step, against importing, compiling and running a first step in tapdbg"""
    for name in ("densenet121", "long-lstm"):
        with NetworkPeer("keras-tensorflow", name, f"{name}.keras") as keras:
            first = keras.first_step
        own = seconds(*importing(bench, name))
        own += seconds(*bench.train(f"{name}/tapdbg.json", "--set=batch_size=8", "--epochs=1"))
        compare(name, first, own, "s")


def depth(bench):
    """Ten times the layers, 32 wide: the time up to the end of step 1, and that of a later step"""
    for counts in ((50, 500), (200, 2000)):
        configs = [bench.config(Workload((32, *[32] * count, 2), 64, 200)) for count in counts]
        label = "{} -> {} layers".format(*counts)
        commands = [bench.train(config, "--max-steps=1") for config in configs]
        starts = bench.paired(*(lambda command=command: seconds(*command) for command in commands))
        compare(f"{label}: compiling", *(time * 1e3 for time in starts), "ms")
        steps = (
            step_of(bench, each, 200_000 // count, "--epochs=99") for each, count in zip(configs, counts, strict=True)
        )
        compare(f"{label}: a step", *(time * 1e3 for time in bench.paired(*steps, most_rounds=bench.rounds)), "ms")
