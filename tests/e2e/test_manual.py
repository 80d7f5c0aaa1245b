"""The manual tells the truth: its commands run (see manual.py), its links lead somewhere, and its recipes work."""

import importlib.util
import json
import re
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, output_of
from manual import FENCE, PAGES, commands_of, run_page

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    return cache(lambda page: run_page(page, tmp_path_factory.mktemp(page.stem)))


@pytest.fixture
def recipe(ran):
    return lambda heading: [command for command in ran(ROOT / "docs/recipes.md") if command.heading == heading]


@each_page
def test_commands_run_and_print_what_is_shown(page, ran):
    for command in ran(page):
        assert command.shown is None or command.shown == command.due(), f"{command.text}: see manual.py to refresh it"


@cache
def help_of(command):
    return output_of(command, "--help")


@each_page
def test_commands_that_are_not_run_still_exist(page):
    quoted = re.findall(r"`(tapdbg [^`]*)`", FENCE.sub("", page.read_text()))
    for text in quoted + [command.text for command in commands_of(page) if command.script or not command.runs]:
        bare = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", text)
        for name, rest in re.findall(r"(?:^|[|;&(] *)tapdbg ([a-z]+)\b([^|;&)]*)", bare):
            for flag in re.findall(r"(?<!\S)--?[a-z][a-z-]*", rest):
                assert re.search(rf"{flag}(?![a-z-])", help_of(name)), text
            assert help_of(name)


@each_page
def test_no_command_of_tapdbg_is_left_unrun(page):
    assert not [command.text for command in commands_of(page) if not command.runs and command.text.startswith("tapdbg")]


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def read_stream(path):
    return pd.read_json(path, lines=True, precise_float=True)


def test_a_custom_steps_values_are_kept(recipe):
    folder = recipe("Keep the values of a custom training step")[0].folder
    run = read_stream(folder / "run.jsonl")
    assert list(run.name) == ["code", "error", "rows", "loss"] * 160
    for record in run.tail(4).itertuples():
        saved = np.load(folder / f"values/train/{record.name}/160.npy")
        assert np.array_equal(saved, np.array(record.value, record.dtype))
    losses = run[run.name == "loss"].value.astype(float).to_numpy()
    assert np.allclose(losses, [np.mean(error) for error in run[run.name == "error"].value], rtol=1e-5)
    assert losses[-4:].mean() < 0.06  # Two principal components leave 0.042 of the variance.


def test_a_custom_loss_shows_its_terms(recipe):
    commands = recipe("See inside a custom loss")
    run = read_stream(commands[0].folder / "epochs.jsonl")
    assert list(run.name) == ["features", "log likelihood", "y_true", "y_pred", "loss.per_sample"] * 40
    features, likelihood, y_true, y_pred, terms = map(np.array, run.value[:5])
    p = (y_true * y_pred).sum(axis=-1)
    assert features.shape == (30, 4)
    assert np.allclose(likelihood, np.log(p), atol=1e-6)
    assert np.allclose(terms, -((1 - p) ** 2) * np.log(p), atol=1e-6)
    on_constants = next(command for command in commands if "--let 'y_true" in command.text)
    assert float(on_constants.output[-1].split()[-1]) == pytest.approx(0.25 * np.log(2), rel=1e-3)


def test_hidden_layers_come_after_every_epoch(recipe, tapdbg):
    commands = recipe("See the hidden layers after every epoch")
    probes = commands[0].folder / "layers/probe"
    assert sorted(path.name for path in probes.iterdir()) == ["layer1", "layer2", "layer3"]
    assert sorted(int(path.stem) for path in (probes / "layer2").iterdir()) == list(range(4, 201, 4))
    assert np.load(probes / "layer2/200.npy").shape == (120, 10)
    assert np.load(probes / "layer3/4.npy").max(axis=1).mean() < 0.6
    assert np.load(probes / "layer3/200.npy").max(axis=1).mean() > 0.9
    everything = {json.loads(line)["name"] for line in commands[-1].output}
    assert everything >= {record["name"] for record in tapdbg("list", "--match", "layer**").records}
    assert everything >= {"x", "x.grad", "y_true", "loss", "layer1.kernel.m"}


@pytest.fixture(scope="module")
def wavelets():
    spec = importlib.util.spec_from_file_location("wavelets", ROOT / "configs/wavelets.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_wavelet_transform_is_the_integral_that_defines_it(wavelets):
    signal = np.random.default_rng(0).normal(size=100)
    scalogram = wavelets.cwt(signal[None, :, None])[0]
    for column, period in enumerate(wavelets.PERIODS):
        scale = period * 6 / (2 * np.pi)
        t = (np.arange(100) - np.arange(100)[:, None]) / scale
        morlet = np.sqrt(2 / np.pi) / scale * np.exp(6j * t - t**2 / 2)
        assert np.allclose(scalogram[:, column], np.abs(morlet.conj() @ signal))
        sine = 3 * np.sin(2 * np.pi * np.arange(400) / period)
        assert wavelets.cwt(sine[None, :, None])[0, 200, column] == pytest.approx(3)


def test_the_wavelet_gradient_agrees_with_finite_differences(wavelets):
    random = np.random.default_rng(1)
    signals, upstream = random.normal(size=(2, 40, 1)), random.normal(size=(2, 40, 5))
    nudges = 1e-6 * np.eye(signals.size).reshape(-1, *signals.shape)
    slopes = [np.sum(upstream * (wavelets.cwt(signals + d) - wavelets.cwt(signals - d))) / 2e-6 for d in nudges]
    assert np.allclose(wavelets.cwt_grad(signals, upstream).ravel(), slopes, atol=1e-6)
    assert np.isfinite(wavelets.cwt_grad(np.zeros_like(signals), upstream)).all()


@pytest.mark.parametrize(
    "heading, last", [("Hand a generated batch to NumPy", 320), ("Train through a NumPy function", 160)]
)
def test_the_gan_learns_its_data(recipe, wavelets, heading, last):
    folder = recipe(heading)[0].folder
    real = np.load(folder / "signals.npy")[..., 0].astype(float)

    def distances(step):
        fake = np.load(folder / f"gan/train/fake/{step}.npy")
        assert np.allclose(np.load(folder / f"gan/train/scalogram/{step}.npy"), wavelets.cwt(fake), atol=1e-6)
        return np.linalg.norm(fake[:, None, :, 0] - real, axis=-1) / np.linalg.norm(real, axis=-1).mean()

    assert distances(8).min(axis=1).mean() > 0.6  # Silence would be at 0.7.
    assert distances(last).min(axis=1).mean() < 0.3  # Each generated signal is near a real one,
    assert distances(last).min(axis=0).mean() < 0.4  # and each real one near a generated one: it has not collapsed.


def test_the_loss_is_followed_over_many_files(recipe):
    commands = recipe("Follow the loss over many files")
    assert len(list(commands[0].folder.glob("tiles/*.csv"))) == 12
    records = [json.loads(line) for line in commands[1].output]
    losses, means, epochs = (
        np.array([value for _, name, value in records if name == wanted])
        for wanted in ("loss", "running_mean(loss)", "epoch_loss")
    )
    assert np.allclose(means, losses.cumsum() / np.arange(1, 201))
    assert np.allclose(epochs, np.average(losses.reshape(20, 10), axis=1, weights=[64] * 9 + [38]))
    assert epochs[-1] < epochs[0] / 4


@pytest.mark.parametrize("name", ["iris", "custom-loss", "lovasz"])
def test_classifiers_learn_as_init_writes_them(tapdbg, name):
    tapdbg("init", name)
    assert tapdbg("train").values("val_accuracy")[-1] >= 0.9


def test_an_example_that_needs_a_function_says_so(tapdbg):
    tapdbg("init", "gan-cwt")
    assert "--function cwt=" in tapdbg("train", status=2).stderr


def test_the_made_up_data_is_what_its_script_writes(tmp_path):
    subprocess.run([sys.executable, ROOT / "tools/make_example_data.py", tmp_path], check=True)
    assert np.allclose(np.load(tmp_path / "signals.npy"), np.load(ROOT / "configs/signals.npy"), atol=1e-3)
    written, kept = ({f.name: f.read_text() for f in root.glob("tiles/*")} for root in (tmp_path, ROOT / "configs"))
    assert written == kept
    assert (tmp_path / "reviews.csv").read_text() == (ROOT / "configs/reviews.csv").read_text()
