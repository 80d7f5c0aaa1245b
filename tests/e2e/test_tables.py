"""Tables as other programs write them, through the binary. tests/data has the finer cases of detection."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

MODEL = {
    "model": [{"type": "dense", "units": 3, "activation": "softmax"}],
    "loss": "sparse_categorical_crossentropy",
    "optimizer": "sgd",
    "epochs": 1,
    "batch_size": 100,
}


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "Länge": random.normal(size=30),
            "mass (g)": random.normal(size=30).round(2) * 1e6,
            "ripe": random.random(30) > 0.5,
            "kind": random.choice(['a, "b"; c', "crème\nbrûlée", "Zinc"], size=30),
        }
    )


def train(tapdbg, *flags, status=0, **data):
    tapdbg.config(data={"train": "t.csv", "target": "kind", "shuffle": False} | data, **MODEL)
    return tapdbg("train", "--watch", "x", "--watch", "y_true", "--watch", "rows", *flags, status=status)


def assert_holds(result, frame):
    assert np.array_equal(np.float32(result.values("x")[0]), frame.drop(columns="kind").to_numpy("float32"))
    assert result.values("y_true")[0] == [sorted(set(frame.kind)).index(kind) for kind in frame.kind]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"index": True},
        {"index": True, "index_label": False, "sep": " ", "quoting": csv.QUOTE_NONNUMERIC},
        {"sep": ";", "decimal": ",", "encoding": "latin-1", "lineterminator": "\r\n"},
        {"decimal": ",", "quoting": csv.QUOTE_ALL, "encoding": "utf-8-sig", "lineterminator": "\r"},
        {"sep": "\t", "encoding": "utf-16"},
        {"sep": "\t", "encoding": "utf-16-be"},
        {"sep": "|", "encoding": "utf-32"},
        {"header": False},
        {"compression": "gzip", "float_format": "%.18e"},
    ],
    ids=str,
)
def test_what_pandas_writes_has_the_values_that_it_held(tapdbg, frame, options):
    frame.to_csv("t.csv", **({"index": False} | options))
    assert_holds(train(tapdbg, target=-1), frame)


def test_files_of_a_glob_may_differ_in_form_and_in_the_order_of_columns(tapdbg, frame):
    frame[:10].to_csv("part10.csv", index=False)
    frame[10:20].iloc[:, ::-1].rename(columns=str.upper).to_csv("part2.csv", sep=";", decimal=",")
    Path("part3.csv").write_bytes(gzip.compress(frame[20:].to_csv(index=False, header=False).encode()))
    assert_holds(train(tapdbg, train="part*.csv"), frame)


def test_numpy_savetxt_with_its_commented_header(tapdbg):
    np.savetxt("t.csv", [[0.5, 1, 2], [1.5, 3, 0]], header="a b kind")
    assert train(tapdbg).values("x") == [[[0.5, 1], [1.5, 3]]]


def test_the_target_may_be_set_on_the_command_line(tapdbg):
    Path("t.csv").write_text("a,kind\n1,2\n0,1\n")
    assert train(tapdbg, "--set", "data.target=0").values("y_true") == [[1, 0]]


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("a,kind\n1,0\n2\n3,1\n", ["t.csv:3", "'kind'", "found 1 cell"]),
        ("a,kind\n1,0\n2;1\n3,1\n", ["t.csv:3", "mixed separators"]),
        ("a,kind\n1,0\n\n# note\nn.d.,1\n3,1\n", ["t.csv:5", "'a'", "'n.d.'"]),
        ("a,kind\n1,0\nNA,1\n", ["t.csv:3", "'a'", "data.missing"]),
        ("a,kind\n1,0\n2,3\n3,1\n", ["t.csv:3: column 'kind': found the label 3"]),
        ("a,kind\n1,0\n\x1b[2J,1\n3,1\n", ["t.csv:3", "\\x1b[2J"]),
    ],
)
def test_a_bad_table_is_refused_with_its_place(tapdbg, text, parts):
    Path("t.csv").write_text(text)
    result = train(tapdbg, status=2)
    assert result.stdout == b""
    assert [part for part in parts if part not in result.stderr] == []


def test_a_validation_label_must_occur_in_training(tapdbg):
    Path("t.csv").write_text("a,kind\n1,cat\n2,dog\n3,eel\n")
    Path("v.csv").write_text("kind,a\ndog,1\ncta,2\n")
    assert "v.csv:3: column 'kind': found the label 'cta'" in train(tapdbg, validation="v.csv", status=2).stderr


def test_a_no_break_space_makes_no_new_class(tapdbg):
    Path("t.csv").write_text("a,kind\n1,sea\u00a0cow\n2,sea cow\n3,seal\n")
    assert train(tapdbg).values("y_true") == [[0, 0, 1]]


def test_dropped_rows_keep_their_numbers_and_are_reported(tapdbg):
    Path("t.csv").write_text("a,kind\n1,0\n?,1\n3,\n4,2\n")
    result = train(tapdbg, missing="drop")
    assert result.values("rows") == [[0, 3]]
    assert "dropped 2 of 4 rows" in result.stderr


def test_a_kept_gap_is_traced_to_its_cell(tapdbg):
    Path("t.csv").write_text('colour,a,kind\n"dark\nred",1,0\nblue,null,1\nblue,3,2\n')
    record = train(tapdbg, missing="keep", categorical=["colour"], shuffle=True, status=1).records[-1]
    assert (record["pass"], record["row"]) == ("data", 1)
    assert record["source"] == {"file": "t.csv", "line": 4, "column": "a"}


def test_a_gzip_bomb_is_refused_at_the_line_limit(tapdbg):
    Path("t.csv").write_bytes(gzip.compress(b"1" * (1 << 20)) * 1000)
    assert "limit of 16 MiB" in train(tapdbg, status=2).stderr


def test_a_first_row_that_starts_with_a_hash_is_not_lost(tapdbg):
    def rows(text, status=0, **data):
        Path("t.csv").write_text(text)
        tapdbg.config(data={"train": "t.csv", "target": -1, "shuffle": False} | data, **MODEL)
        return tapdbg("train", "--watch", "y_true", status=status)

    below = "2,7,0\n4,8,1\n"
    assert rows("# a,b,kind\n#N/A,5,2\n" + below, missing="mean").values("y_true") == [[2, 0, 1]]
    assert rows("#9,5,2\n" + below).values("y_true") == [[0, 1]]
    assert "t.csv:1: column 0: found '#DIV/0!'" in rows("#DIV/0!,5,2\n" + below, status=2).stderr
    assert rows("#ff8800,2\nred,0\nblue,1\n", categorical=[0]).values("y_true") == [[2, 0, 1]]


def test_a_misspelt_label_shows_among_the_classes(tapdbg):
    Path("t.csv").write_text("a,kind\n1,cat\n2,dog\n3,cat.\n4,eel\n")
    assert "'cat', 'cat.', 'dog', 'eel'" in train(tapdbg, status=2).stderr
