"""store.py TAPDBG: adds the hashes and the sample recordings that are missing. Give it a build of the release.

What is stored is never replaced: every later release must compute the same.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import released
from released import cases

import function_cases  # isort: skip
import image_cases  # isort: skip
import layer_cases  # isort: skip

# The bits of NumPy's Fourier transform depend on the machine, so the wavelets have a stand-in that is exact.
FUNCTIONS = """\
def cwt(a): return a.repeat(5, -1)
def cwt_grad(a, upstream): return upstream[..., :1] * 4
def halve(a): return a / 2
def halve_grad(a, upstream): return upstream / 2
"""
EVERYTHING = ["train", "--watch", "**"]
BOTH_PHASES = ["--phase", "train", "--phase", "validation"]
EXAMPLES = {
    "iris": ["--epochs", 2, *BOTH_PHASES],
    "custom-loss": ["--epochs", 2, *BOTH_PHASES],
    "custom-step": ["--epochs", 2],
    "lovasz": ["--epochs", 1, *BOTH_PHASES],
    "gan": ["--max-steps", 3],
    "gan-cwt": ["--max-steps", 3, "--function", "cwt=functions.py:cwt"],
    "fashion-mnist": ["--max-steps", 2],
    "convolution": ["--max-steps", 2, "--set", "batch_size=2"],
    "text": ["--max-steps", 2, "--set", "batch_size=4"],
}


def training_cases():
    for name, case in cases.RUNS.items():
        data = {phase: {side: f"{phase}_{side}.npy" for side in "xy"} for phase in ("train", "validation")}
        config = {"data": data, "epochs": cases.EPOCHS, "batch_size": cases.BATCH_SIZE} | case["config"]
        words = EVERYTHING + (BOTH_PHASES if "model" in config else [])
        yield {"name": name, "arrays": {side: case[side] for side in "xy"}, "config": config, "words": words}
    for name, words in EXAMPLES.items():
        files = {"functions.py": FUNCTIONS} if "--function" in words else {}
        yield {"name": f"example {name}", "example": name, "files": files, "words": EVERYTHING + words}


def network(name, x, model, loss=layer_cases.LOSS, **keys):
    """Two steps, of which the outputs and the gradients tell of all arithmetic."""
    config = {
        "data": {"train": {"x": "train_x.npy"}, "shuffle": False},
        "model": model,
        "loss": loss,
        "batch_size": 2,
    } | keys
    words = ["train", "--max-steps", 2, "--watch", "loss", "--watch", "layer?", "--watch", "**.update"]
    return {"name": name, "arrays": {"x": x}, "config": config, "words": words}


def network_cases():
    of = cases.of
    for name, case in list(layer_cases.MODELS.items())[::5]:  # So few keep the run under an emulator short.
        kind, *shape = case["x"]
        x = ["padded_ids" if kind == "tokens" else "inputs", *shape]
        yield network(f"layers {name}", x, [*case["model"], of("identity", output_mask=False)])
    by_shape = defaultdict(list)
    for case in image_cases.LAYERS.values():
        by_shape[case["x"].shape[1:]].append(case["layer"] | {"input": "layer1"})
    for shape, layers in by_shape.items():
        loss = " + ".join(f"mean(sin(layer{number + 2} + 1))" for number in range(len(layers)))
        yield network(f"images {shape}", ["inputs", *shape], [of("prelu", alpha_initializer="ones"), *layers], loss)
    # Sums that are long enough to be taken in parts.
    block = [of("conv2d", filters=5, kernel_size=3, padding="same"), of("batch_normalization"), cases.dense(3, "tanh")]
    yield network("long images", ["inputs", 67, 64, 2], [*block, *block, of("global_average_pooling2d")])
    for layer in (of("lstm", units=3), of("gru", units=3), layer_cases.HEADS):
        yield network(f"long {layer['type']}", ["inputs", 258, 2], [layer, of("layer_normalization"), cases.dense(2)])
    for name in ("sgd", "adam", "adamw", "adamax", "nadam", "radam", "rmsprop", "adagrad", "adadelta"):
        yield network(f"torch_{name}", ["inputs", 3], cases.TWO_LAYERS, optimizer=f"torch_{name}")


def call_cases():
    """The functions with a prefix and those of images, with the gradients of the smooth ones."""
    groups = {
        "smooth calls": (function_cases.SMOOTH, function_cases.VARIABLES, function_cases.REAL),
        "rough calls": (function_cases.ROUGH, function_cases.VARIABLES, ()),
        "calls on images": (image_cases.EXPRESSIONS, image_cases.VARIABLES, image_cases.VARIABLES),
    }
    for name, (calls, variables, moved) in groups.items():
        lets = [f"--let={key}={value.tolist()}" for key, value in variables.items()]
        operands = {call: [key for key in compile(call, "", "eval").co_names if key in moved] for call in calls}
        slopes = [f"grad(sum(sin({call})), {key})" for call in calls for key in operands[call][:1]]
        yield {"name": name, "words": ["eval", *lets, "--", *calls, *slopes]}


def expression_cases():
    """Each variable is used once more after the expression, since two parts alone sum alike in either order."""
    keras = dict(map(json.loads, (released.FOLDER.parent / "conformance/expressions.jsonl").read_text().splitlines()))
    lets = [f"--let={name}={value.astype(float).tolist()}" for name, value in cases.VARIABLES.items()]
    for start in range(0, len(cases.EXPRESSIONS), 50):
        texts = []
        for text in cases.EXPRESSIONS[start : start + 50]:
            first = {v: f"grad(sum(sin({text})) + sum(cos({v})), {v})" for v in keras[text].get("first", {})}
            texts += [text, *first.values(), *(f"grad(sum(sin({g})), {v})" for v, g in first.items())]
        yield {"name": f"expressions from {cases.EXPRESSIONS[start]}", "words": ["eval", *lets, "--", *texts]}


def table(rows, offset):
    lines = (f"{i * 7 % 11 / 4},{i * 5 % 13 - 6},{'xyz'[i % 3]},{i * i % 2}\n" for i in range(offset, offset + rows))
    return "a,b,kind,y\n" + "".join(lines)


def recording(data=None, files=None, words=(), **keys):
    """A small classifier on two tables, but for what is given."""
    config = {
        "data": {"train": "part*.csv", "target": "y", "categorical": ["kind"]} | (data or {}),
        "epochs": 2,
        "batch_size": 8,
    }
    if "models" not in keys:
        config |= {
            "model": [cases.dense(3, "tanh"), cases.dense(1, "sigmoid")],
            "loss": "binary_crossentropy",
            "watch": ["loss", "rows", "layer1.kernel.update[0]"],
        }
    files = {"part1.csv": table(12, 0), "part2.csv": table(9, 12)} | (files or {})
    return {"files": files | {"tapdbg.json": json.dumps(config | keys)}, "words": words}


OPTIMIZERS = ("sgd", "adam", "adamw", "rmsprop", "adagrad", "adadelta", "adamax", "nadam")
RECORDINGS = {
    **{f"optimizer-{name}": recording(optimizer=name) for name in OPTIMIZERS},
    "dropout": recording(model=[cases.dense(4), cases.of("dropout", rate=0.5), cases.dense(1, "sigmoid")]),
    "random-split": recording({"validation": 0.25, "normalize": "standard"}, watch=["rows", "loss", "val_loss"]),
    "last-split": recording({"validation": {"last": 0.25}, "shuffle": False}, watch=["rows", "loss", "val_loss"]),
    "streaming": recording({"memory": 400}),
    "custom-step": recording(
        models={
            "maker": [cases.dense(5)],
            "critic": [cases.dense(3, cases.of("gelu", approximate=True)), cases.dense(1)],
        },
        step=[
            "real = critic(x)",
            "fake = critic(maker(normal([batch_size, 2])))",
            "critic_loss = mean(fake) - mean(real) + mean(square(grad(real, x)))",
            {"minimize": "critic_loss", "model": "critic", "optimizer": "adam"},
            "maker_loss = -mean(fake)",
            {"minimize": "maker_loss", "model": "maker", "every": 2},
        ],
        watch=["critic_loss", "maker_loss"],
    ),
    "fork": recording(optimizer="adam") | {"fork": ["--at", 2, "--set", "optimizer=rmsprop"]},
    "host": recording(
        files={"functions.py": FUNCTIONS},
        words=["--function", "halve=functions.py:halve"],
        model=[cases.dense(2), cases.of("lambda", expr="halve(input)"), cases.dense(1, "sigmoid")],
    ),
    "convolution-and-recurrence": recording(
        model=[
            cases.of("reshape", target_shape=[5, 1]),
            cases.of("conv1d", filters=3, kernel_size=2, activation="relu"),
            cases.of("batch_normalization"),
            cases.of("max_pooling1d"),
            cases.of("lstm", units=2, return_sequences=True),
            cases.of("multi_head_attention", num_heads=2, key_dim=2),
            cases.of("flatten"),
            cases.dense(1, "sigmoid"),
        ],
        optimizer="adam",
        metrics=["auc"],
        callbacks=[cases.of("reduce_lr_on_plateau", monitor="loss", patience=0, min_delta=1)],
        watch=["loss", "epoch_auc", "learning_rate", "layer2.kernel.update[0]"],
    ),
    # What version 1 computed wrongly, and so must go on computing for its own recordings.
    "class-weight-of-a-half": recording(
        files={"part2.csv": table(9, 12).replace(",0\n", ",0.5\n")}, class_weight={"0": 2, "1": 5}
    ),
}


@contextlib.contextmanager
def empty_folder():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield Path(folder)


def store_sample(tapdbg, sample, files, words, fork=None):
    with empty_folder() as folder:
        for name, content in files.items():
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        if fork:
            released.run(tapdbg, ["train", "--record", "parent", *words])
            words = [*words, "--from", "parent", *fork]
        Path("records.jsonl").write_bytes(released.run(tapdbg, ["train", "--record", "run", *words]))
        shutil.copytree(folder, sample, ignore=shutil.ignore_patterns("parent", "tapdbg.json", "__pycache__"))
    with empty_folder():
        (sample / "resumed.jsonl").write_bytes(released.resumed(tapdbg, sample))


def main(tapdbg, wanted):
    """With names of recordings, stores only those."""
    stored = released.stored_cases()
    for case in [] if wanted else [*training_cases(), *network_cases(), *expression_cases(), *call_cases()]:
        if case["name"] not in stored:
            with empty_folder():
                case["hashes"] = released.hashes_of(tapdbg, case)
            with released.HASHES.open("a") as file:
                print(json.dumps(case, separators=(",", ":")), file=file)
    for name in wanted or RECORDINGS:
        if not (released.SAMPLES / name).exists():
            store_sample(tapdbg, released.SAMPLES / name, **RECORDINGS[name])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
