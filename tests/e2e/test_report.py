"""The report, in a real browser."""

import gzip
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

BROWSER_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,2000"
)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path="report.html"):
        self.driver.get(Path(path).resolve().as_uri())
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return [element.text for element in self.all(selector)]

    def hover(self, role, across, down):
        """Points at the first chart of a kind, at shares of its width and height, and returns the tooltip's lines."""
        plot = self.all(f"[data-role={role}] .plot")[0]
        offset = int((across - 0.5) * plot.size["width"]), int((down - 0.5) * plot.size["height"])
        webdriver.ActionChains(self.driver, duration=0).move_to_element_with_offset(plot, *offset).perform()
        return self.texts("#tooltip")[0].splitlines()


@pytest.fixture(scope="module")
def driver():
    options = webdriver.ChromeOptions()
    for flag in BROWSER_FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


@pytest.fixture
def page(driver):
    yield Page(driver)
    # A fault in a script is logged, and so is a request for anything outside the file, which its policy refuses.
    assert driver.get_log("browser") == []


def tensor(name, step, value):
    return json.dumps({"type": "tensor", "epoch": 1, "step": step, "name": name, "value": value}) + "\n"


def test_the_stream_of_a_run_gets_every_chart(tapdbg, page):
    watches = ["*loss", "*accuracy", "layer*", "layer*.kernel", "layer*.kernel.grad", "layer*.kernel.update"]
    stream = tapdbg("train", *(f"--watch={watch}" for watch in watches), "--break", "step == 30", status=1).stdout
    tapdbg("report", "-", "-o", "report.html", stdin=stream)
    page.open()
    assert page.texts("nav a") == ["Curves", "layer1", "layer2", "layer3"]
    roles = [figure.get_attribute("data-role") for figure in page.all("figure")]
    assert roles == ["curve"] * 2 + ["activations", "units", "gradient", "ratio"] * 3
    assert "Break at step 30" in page.texts(".stop")[0] and "step == 30" in page.texts(".stop")[0]
    assert len(page.all(".stopped")) == len(roles)


def test_a_recording_gets_every_chart_and_commands_that_work(tapdbg, page):
    tapdbg("train", "--epochs", 10, "--record", "my run")
    tapdbg("report", "my run", "-o", "report.html")
    page.open()
    assert page.texts("nav a") == ["Curves", "Hardest rows", "layer1", "layer2", "layer3", "Config"]
    roles = [figure.get_attribute("data-role") for figure in page.all("figure")]
    assert roles[-12:] == ["activations", "units", "gradient", "ratio"] * 3 and not page.all(".stop")
    *_, command = page.hover("curve", 0.5, 0.5)
    [record] = tapdbg(*shlex.split(command)[1:]).records
    shown = re.search(rf"^{record['name']} (\S+)", page.texts("#tooltip")[0], re.MULTILINE)
    assert float(shown[1]) == pytest.approx(record["value"], rel=1e-6)


@pytest.mark.parametrize(
    "flags, ending",
    [
        (["--break", "step == 7 and isnan(log(-loss))"], r"Break at step 7 \(epoch 2\).*isnan.*loss = 1\."),
        (["--assert", "val_loss < 0", "--epochs", 2], "Assertion failed at step 8.*val_loss < 0"),
        (["--set", "optimizer.learning_rate=1 / (step != 5) / 100"], "Infinity in .* at step 5"),
    ],
)
def test_a_recording_says_what_ended_it(tapdbg, page, flags, ending):
    tapdbg("init")
    tapdbg("train", *flags, "--record", "run", status=1)
    tapdbg("report", "run", "-o", "report.html")
    page.open()
    [stop] = page.texts(".stop")
    assert re.search(ending, stop, re.DOTALL), stop


def test_a_break_is_forgotten_once_the_run_has_gone_on(tapdbg, page):
    tapdbg("train", "--epochs", 2, "--break", "step == 3", "--record", "run", status=1)
    tapdbg("train", "--resume", "run")
    tapdbg("train", "--from", "run", "--at", 6, "--record", "fork")
    for run, is_fork in ("run", False), ("fork", True):
        tapdbg("report", run, "-o", "report.html")
        page.open()
        assert not page.all(".stop") and any("from step 6" in note for note in page.texts(".note")) == is_fork


def test_a_recorded_gan_needs_no_python(tapdbg, page):
    tapdbg("init", "gan-cwt")
    tapdbg("train", "--function", "cwt=wavelets.py:cwt", "--max-steps", 3, "--record", "run")
    tapdbg("report", "run", "-o", "report.html", env={"TAPDBG_PYTHON": "false"})
    page.open()
    assert {"generator.layer2", "critic.layer2", "fake_score.layer2", "scalogram"} <= set(page.texts("nav a"))
    for output in "run/recording.json", "signals.npy":
        tapdbg("report", "run", "-o", output, status=2)


def test_a_recording_shows_its_best_epoch_hardest_rows_and_config(tapdbg, page):
    tapdbg("init")
    markup = "<img src=x>"
    Path("iris.csv").write_text(Path("iris.csv").read_text().replace("versicolor", markup))
    losses = tapdbg("train", "--epochs", 12, "--set", "optimizer.learning_rate=0.3", "--record", "run").values(
        "val_loss"
    )
    tapdbg("report", "run", "-o", "report.html")
    page.open()
    facts = dict(zip(page.texts("#facts dt"), page.texts("#facts dd"), strict=True))
    assert int(facts["best epoch"]) == np.argmin(losses) + 1 < 12 and len(page.all(".best")) == 1
    assert f"epoch {facts['best epoch']} " in tapdbg(*shlex.split(page.texts(".note code")[0])[1:]).stderr
    commands = page.texts("[data-role=rows] code")
    expected = [str(row["row"]) for command in commands for row in tapdbg(*shlex.split(command)[1:]).records]
    assert page.texts("[data-role=rows] td:first-child") == expected and len(expected) == 24
    assert markup in page.texts("[data-role=rows] td:last-child") and not page.all("img")
    assert json.loads(page.texts("[data-role=config]")[0])["optimizer"]["learning_rate"] == 0.3
    assert page.texts(".constant") == ["learning_rate is the same at every step: 0.3"]
    assert not any("learning_rate" in caption for caption in page.texts("figcaption"))


def test_the_hardest_images_are_pictures(tapdbg, page):
    np.save("x", np.random.default_rng(0).uniform(size=(20, 36)).astype("f4"))
    np.save("y", np.arange(20, dtype="f4") % 17)
    model = [{"type": "reshape", "target_shape": [6, 6, 1]}, "flatten", {"type": "dense", "units": 1}]
    tapdbg.config(data={"train": {"x": "x.npy", "y": "y.npy"}}, model=model, loss="mse", optimizer="sgd")
    tapdbg("train", "--record", "run")
    tapdbg("report", "run", "-o", "report.html")
    page.open()
    assert [image.get_property("naturalWidth") for image in page.all(".gallery img")] == [6] * 12
    assert page.texts(".gallery b")[0] == "row 16"


def test_several_runs_share_a_page(tapdbg, page):
    tapdbg("train", "--epochs", 3, "--record", "run")
    tapdbg("train", "--from", "run", "--at", "epoch:1", "--set", "optimizer.learning_rate=0.5", "--record", "fork")
    tapdbg("train", "--watch", "val_loss", "--break", "step == 9", "--out", "s", status=1)
    tapdbg("report", "run", "fork", "s", "-o", "report.html")
    page.open()
    assert page.texts("[data-role=runs] button") == ["run", "fork", "s"]
    assert "Break at step 9" in page.texts("[data-role=runs] tr")[-1]
    assert page.texts("[data-role=differences] td") == ["optimizer.learning_rate", "0.01", "0.5"]
    [chart] = (figure for figure in page.all("[data-role=curve]") if figure.text.startswith("val_loss"))
    assert len(chart.find_elements("css selector", ".line")) == 3
    page.all("[data-role=runs] button")[1].click()
    assert page.texts("[data-role=rows] code")[0].startswith("tapdbg rows fork ")
    tapdbg("report", "run", "s", "-o", "s", status=2)


def test_a_spike_of_one_step_can_be_pointed_at(tapdbg, page):
    losses = "".join(tensor("loss", step, 42.5 if step == 30001 else 1 + step % 7) for step in range(1, 60001))
    Path("s.gz").write_bytes(gzip.compress(losses.encode(), 1))
    tapdbg("report", "s.gz", "-o", "report.html")
    page.open()
    step, values, command = page.hover("curve", 0.53, 0.1)
    assert step == "step 30,001" and "from 1 to 42.5" in values
    assert command == "tapdbg replay RUN --steps 30001:30001 --watch loss"
    webdriver.ActionChains(page.driver).click().perform()
    assert page.texts("#pinned code") == [command]


def test_an_axis_has_two_ticks_or_more(tapdbg, page):
    Path("s").write_text("".join(tensor("layer1", step, [0.01, 0.99]) for step in range(1, 78)))
    tapdbg("report", "s", "-o", "report.html")
    page.open()
    ticks = [float(text) for text in page.texts("[data-role=activations] svg text")]
    assert sum(tick < 1 for tick in ticks) >= 2 and sum(tick > 1 for tick in ticks) >= 2


def test_dead_units_are_counted_and_red(tapdbg, page):
    Path("s").write_text("".join(tensor("layer1", s, [[1, int(s < 40), 0, 2], [0, 0, 3, 1]]) for s in range(1, 101)))
    tapdbg("report", "s", "-o", "report.html")
    page.open()
    assert page.texts("[data-role=units] .verdict") == ["1 of 4 dead"]
    assert page.hover("units", 0.9, 0.8)[1:3] == ["unit 1 never active", "dead from step 40 on"]
    early_red, _, early_blue, *_, late_red, _, late_blue, _ = page.driver.execute_script(
        "const c = document.querySelector('canvas'); return [...c.getContext('2d').getImageData(0, 3, c.width, 1).data]"
    )
    assert early_blue > early_red and late_red > late_blue


def test_names_stay_text(tapdbg, page):
    name = "</script><!--<img src=x onerror=alert(1)>{{data}}'$(id)"
    stop = {"type": "nonfinite", "step": 2, "pass": "data", "name": name, "value": "NaN", "source": {"file": name}}
    Path("<b>").write_text(tensor(name, 1, 1) + tensor(name, 2, "NaN") + json.dumps(stop) + "\n")
    tapdbg("report", "<b>", "-o", "report.html")
    page.open()
    assert page.texts("h1") == ["<b>"] and page.texts(".legend") == [name] and not page.all("img")
    assert page.texts(".stop")[0].count(name) == 2
    assert shlex.split(page.hover("curve", 0.5, 0.5)[-1])[-1] == name


@pytest.mark.parametrize(
    "values", [[0], [5, 5], ["NaN", "NaN"], [1e-30, 3e38], [-3e38, 3e38], [[], []], [[[0]], [[0]]]]
)
def test_odd_series_are_drawn(tapdbg, page, values):
    lines = [tensor(name, step, value) for name in ("a", "a.grad") for step, value in enumerate(values, 1)]
    tapdbg("report", "-", "-o", "report.html", stdin="".join(lines).encode())
    page.open()
    assert page.all(".plot text")
    assert not re.search("NaN|undefined", "".join(plot.get_attribute("innerHTML") for plot in page.all(".plot")))
    for figure in page.all("figure"):
        assert page.hover(figure.get_attribute("data-role"), 0.5, 0.5)[-1].startswith("tapdbg replay")


def test_a_stream_that_is_still_being_written_is_reported_so_far(tapdbg, page):
    Path("s").write_text(tensor("loss", 1, 2) + tensor("loss", 2, 1)[:30])
    assert "s:2" in tapdbg("report", "s", "-o", "report.html").stderr
    page.open()
    assert any("unfinished" in note for note in page.texts(".note"))


@pytest.mark.parametrize(
    ("stream", "message"),
    [("", "no records"), ("a,b\n", "s:1: found 'a,b'"), (tensor("a", 2, 1) + tensor("a", 1, 1), "s:2: found step 1")],
)
def test_a_bad_stream_leaves_an_earlier_report(tapdbg, stream, message):
    Path("s").write_text(stream)
    Path("report.html").write_text("earlier")
    assert message in tapdbg("report", "s", "-o", "report.html", status=2).stderr
    assert Path("report.html").read_text() == "earlier"


def test_the_stream_is_not_overwritten(tapdbg):
    Path("s").write_text(tensor("loss", 1, 2))
    tapdbg("report", "s", "-o", "./s", status=2)
    assert Path("s").read_text() == tensor("loss", 1, 2)


def test_images_feature_maps_and_attention_are_drawn(tapdbg, page):
    np.save("x.npy", np.random.default_rng(0).random((8, 6, 6, 1)))
    model = [
        {"type": "conv2d", "name": "conv", "filters": 4, "kernel_size": 3},
        {"type": "reshape", "target_shape": [16, 4]},
        {"type": "multi_head_attention", "name": "attention", "num_heads": 2, "key_dim": 2},
    ]
    tapdbg.config(data={"train": {"x": "x.npy"}}, model=model, loss="square(y_pred)", epochs=30)
    tapdbg("train", "--record", "run")
    tapdbg("report", "run", "-o", "report.html")
    page.open()
    titles = [text.split()[0] for text in page.texts("[data-role=pictures] figcaption")]
    assert {"x", "conv", "attention.scores"} <= set(titles)
    figure = page.all("[data-role=pictures]")[titles.index("conv")]
    image, slider = (figure.find_element("css selector", tag) for tag in ("img", "input"))
    assert "step 30" in figure.text and image.get_property("naturalWidth") == 8 * 21 - 1
    slider.send_keys(webdriver.Keys.HOME, webdriver.Keys.RIGHT)
    assert "step 5" in figure.text
    offset = int(image.size["width"] / 16), int(-image.size["height"] / 8)
    webdriver.ActionChains(page.driver, duration=0).move_to_element_with_offset(image, *offset).perform()
    name, command = page.texts("#tooltip")[0].splitlines()
    assert name == "conv[3, :, :, 0]"
    assert [(record["step"], record["shape"]) for record in tapdbg(*shlex.split(command)[1:]).records] == [(5, [4, 4])]


@pytest.mark.parametrize("source", ["tapdbg.json", "one_line.json", "train.py", "."])
def test_what_has_yet_to_be_run_is_told_to_record(tapdbg, source):
    tapdbg("init")
    Path("one_line.json").write_text(Path("tapdbg.json").read_text().replace("\n", ""))
    Path("train.py").write_text("")
    assert f"tapdbg train {source} --record" in tapdbg("report", source, "-o", "r.html", status=2).stderr
