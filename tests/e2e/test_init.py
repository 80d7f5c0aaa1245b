"""`tapdbg init DATA.csv --target COLUMN` writes a config that learns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROWS = 600


@pytest.fixture
def houses():
    """A messy table, and a standardized signal that takes a number and a text column to predict."""
    random = np.random.default_rng(1)
    area, district = random.normal(size=ROWS), random.integers(0, 3, ROWS)
    frame = pd.DataFrame(
        {
            "HouseId": random.permutation(ROWS) + 1000,
            "owner": [f"Smith, no. {i}" for i in range(ROWS)],
            "area": area * 5000 + 90000,
            "district": np.array(["north", "old town", "Süd"])[district],
            "age": np.where(random.random(ROWS) < 0.2, np.nan, random.normal(size=ROWS)),
            "notes": "",
        }
    )
    signal = area + np.array([1.5, -1.5, 0])[district]
    return frame, (signal - signal.mean()) / signal.std()


def learn(tapdbg, frame, metric, target="y", **options):
    frame.to_csv("data.csv", **({"index": False} | options))
    notes = tapdbg("init", "data.csv", "--target", target).stderr
    return tapdbg("train", "--watch", metric).values(metric)[-1], json.loads(Path("tapdbg.json").read_text()), notes


@pytest.mark.parametrize("names", [["low", "mid", "high"], [0, 1, 2], [3, 7, 10], [-1, -1, 1], [False, True, True]])
def test_classes(tapdbg, houses, names):
    frame, signal = houses
    accuracy, config, notes = learn(
        tapdbg, frame.assign(y=np.array(names)[np.digitize(signal, [-0.5, 0.5])]), "val_accuracy"
    )
    assert accuracy > 0.9
    assert config["model"][-1]["units"] == len(set(names))
    assert config["data"]["features"] == ["area", "district", "age"]
    assert all(f"'{column}'" in notes for column in ["HouseId", "owner", "notes"])


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (80_000, 350_000), (2, -5000), (1e-6, 0), (1e12, 1e12)])
def test_amounts_of_any_size_are_predicted_in_their_own_units(tapdbg, houses, scale, offset):
    frame, signal = houses
    error, _, _ = learn(tapdbg, frame.assign(y=signal * scale + offset), "val_mean_absolute_error")
    assert error < 0.1 * scale


def test_rows_without_a_label_are_dropped_but_not_most_of_the_table(tapdbg, houses):
    frame, signal = houses
    frame = frame.assign(y=np.where(signal > 0, "yes", "no"), rare=np.where(np.arange(ROWS) % 5, np.nan, 1.5))
    frame.loc[::20, "y"] = None
    accuracy, config, notes = learn(tapdbg, frame, "val_accuracy", sep=";", decimal=",", index=True)
    assert accuracy > 0.9
    assert config["data"]["missing"] == "drop"
    assert "rare" not in config["data"]["features"] and "'rare'" in notes


def test_a_table_without_a_header_goes_by_position(tapdbg, houses):
    frame, signal = houses
    frame = frame[["area", "district"]].assign(y=np.where(signal > 0, "yes", "no"))
    accuracy, config, _ = learn(tapdbg, frame, "val_accuracy", target=2, header=False)
    assert accuracy > 0.9
    assert (config["data"]["target"], config["data"]["categorical"]) == (2, [1])


def test_the_only_feature_is_kept_though_it_counts_the_rows(tapdbg):
    frame = pd.DataFrame({"x": range(200), "y": [f"{1000 + 30 * x:,}" for x in range(200)]})
    error, _, _ = learn(tapdbg, frame, "val_mean_absolute_error")
    assert error < 100


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,why\n1,2\n3,4\n", "no column 'y'"),
        ("a,y\n1,2\n3,2\n", "fewer than two"),
        ("a,y\n" + "".join(f"{i}.5,{i % 2}\n" for i in range(40)) + "oops,1\n", "data.csv:42: column 'a'"),
    ],
)
def test_no_config_is_written_for_a_table_that_cannot_work(tapdbg, text, cause):
    Path("data.csv").write_text(text)
    assert cause in tapdbg("init", "data.csv", "--target", "y", status=2).stderr
    assert not Path("tapdbg.json").exists()


def test_the_text_example_learns_that_order_matters(tapdbg):
    tapdbg("init", "text")
    assert tapdbg("train").values("val_accuracy")[-1] >= 0.95
