"""Tables that invite a wrong reading are read rightly, or stop or warn with the line."""

import mmap
import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import dense

VALUES = np.random.default_rng(0).normal(5, 2, size=(30, 4)).round(3)
ROWS = "".join(",".join(map(str, row)) + "\n" for row in VALUES)


def train(tapdbg, text=None, status=0, loss="mse", **data):
    if text is not None:
        Path("t.csv").write_text(text)
    data = {"train": "t.csv", "target": -1, "shuffle": False} | data
    tapdbg.config(data=data, model=[dense(1, "sigmoid")], loss=loss, epochs=1, batch_size=100)
    return tapdbg("train", "--quiet", "--watch", "y_true", status=status)


def targets(result):
    return np.float32(result.values("y_true")[0]).ravel().tolist()


def assert_read_in_silence(result):
    assert (targets(result), result.stderr) == (np.float32(VALUES[:, -1]).tolist(), "")


@pytest.mark.parametrize("form", ["${}", "{} €", "£{}", "{}%", "{} kg", "({})", "USD {}", "R${}", "-${}"])
def test_amounts_with_signs_or_units_are_no_classes(tapdbg, form):
    text = "area,price\n" + "".join(f"{i},{form.format(price)}\n" for i, price in enumerate([950, 12.5, 400]))
    assert f"t.csv:2: column 'price': found '{form.format(950)}'" in train(tapdbg, text, status=2).stderr
    assert sorted(targets(train(tapdbg, categorical="price"))) == [0, 1, 2]


def test_words_under_a_loss_for_amounts_warn_unless_there_are_two(tapdbg):
    assert "t.csv:2: column 'y': holds text" in train(tapdbg, "a,y\n1,low\n2,mid\n3,high\n").stderr
    assert train(tapdbg, "a,y\n1,<=50K\n2,>50K\n3,>50K\n").stderr == ""
    assert targets(train(tapdbg, "a,y\n1,1st\n2,2nd\n3,1st\n", loss="bce")) == [0, 1, 0]


@pytest.mark.parametrize("cut", [1, 2, 3])
@pytest.mark.parametrize("index", [False, True])
def test_the_header_of_joined_frames_is_no_row(tapdbg, cut, index):
    pd.concat([pd.DataFrame(VALUES[:, :cut]), pd.DataFrame(VALUES[:, cut:])], axis=1).to_csv("t.csv", index=index)
    assert_read_in_silence(train(tapdbg))


def test_other_column_numbers_are_read_or_warned_of(tapdbg):
    assert_read_in_silence(train(tapdbg, "0,1,2,0.1\n" + ROWS))
    assert "t.csv:1: took '0,2,3,5' for a row" in train(tapdbg, "0,2,3,5\n" + ROWS).stderr
    assert_read_in_silence(train(tapdbg, header=True))
    assert train(tapdbg, header=False).stderr == ""
    assert train(tapdbg, "0,1,0,0\n" + "1,1,0,1\n0,0,1,0\n" * 9).stderr == ""


@pytest.mark.parametrize("name", ["# of rooms", "#rooms", "# rooms"])
def test_a_name_may_start_with_a_hash(tapdbg, name):
    assert_read_in_silence(train(tapdbg, f"{name},b,c,y\n" + ROWS, target="y", features=[name, "b"]))
    assert_read_in_silence(train(tapdbg))


def test_a_comment_that_could_be_a_row_is_reported(tapdbg):
    result = train(tapdbg, "name,a,y\nx,1,2\n# 1 fan,3,4\n# a note\ny,5,7\n", features="a")
    assert targets(result) == [2, 7]
    assert "t.csv:3: skipped '# 1 fan,3,4'" in result.stderr
    assert targets(train(tapdbg, 'name,a,y\nx,1,2\n"# 1 fan",3,4\ny,5,7\n', features="a")) == [2, 4, 7]


def test_a_second_line_of_words_is_reported(tapdbg):
    assert "t.csv:3: took 'p,q,r,s' for the header" in train(tapdbg, "a,b,c,y\n\np,q,r,s\n" + ROWS).stderr
    assert "t.csv:3: column 'a'" in train(tapdbg, target="y", status=2).stderr


@pytest.mark.parametrize(
    ("label", "numbers"),
    [("Total", VALUES.sum(0)), ("Grand Total", [1, 2, 3, 4]), ("Summe", VALUES.sum(0)), ("Average", VALUES.mean(0))],
)
def test_a_row_of_totals_is_reported_once(tapdbg, label, numbers):
    table = "name,a,b,c,y\n" + "".join(f"n{i},{row}\n" for i, row in enumerate(ROWS.split()))
    assert_read_in_silence(train(tapdbg, table, features=[1, 2, 3]))
    table += ",".join([label, *(f"{number:.2f}" for number in numbers)])
    assert train(tapdbg, table, features=[1, 2, 3], memory=300).stderr.count("t.csv:32: this row") == 1


def test_a_row_name_of_pandas_may_be_the_label_of_totals(tapdbg):
    frame = pd.DataFrame(VALUES, index=[f"n{i}" for i in range(30)])
    frame.loc["mean"] = frame.mean()
    frame.to_csv("t.csv")
    assert "t.csv:32: this row is labelled 'mean'" in train(tapdbg).stderr


@pytest.mark.parametrize(("encoding", "word"), [("cp1251", "цена"), ("shift_jis", "表示"), ("utf-16-le", "цена")])
def test_a_named_encoding(tapdbg, encoding, word):
    Path("t.csv").write_text(f"a,b,c,{word}\n" + ROWS, encoding=encoding)
    assert_read_in_silence(train(tapdbg, target=word, encoding=encoding))


def test_a_wrong_encoding_is_refused(tapdbg):
    Path("t.csv").write_bytes(b"a,y\n1,caf\xe9\n2,tea\n")
    assert "is not utf-8 after '1,caf'" in train(tapdbg, encoding="utf-8", status=2).stderr
    assert "data.encoding" in train(tapdbg, encoding="klingon", status=2).stderr


def configure_streaming(tapdbg, file):
    """Sets up a long run that reads `file` again in every epoch."""
    Path("t.csv").write_text(ROWS)
    np.save("x.npy", VALUES[:, :3])
    np.save("y.npy", VALUES[:, 3])
    np.savez("d.npz", x=VALUES[:, :3], y=VALUES[:, 3])
    files = {
        ".csv": {"train": "t.csv", "target": -1},
        ".npy": {"train": {"x": "x.npy", "y": "y.npy"}},
        ".npz": {"train": "d.npz"},
    }[Path(file).suffix]
    tapdbg.config(data=files | {"memory": 600}, model=[dense(1, "sigmoid")], loss="mse", epochs=300)


@pytest.mark.parametrize("edited", [None, "t.csv", "x.npy", "y.npy"])
def test_a_streamed_file_may_be_touched_but_not_edited(tapdbg, edited):
    configure_streaming(tapdbg, edited or "t.csv")
    with tapdbg.start("train", "--watch", "x", stderr=subprocess.PIPE) as run:
        run.stdout.readline()  # The run cannot end before the pipe is drained.
        if edited:
            with open(edited, "r+b") as file:
                file.seek(-2, os.SEEK_END)
                file.write(b"0" if edited == "t.csv" else b"\x01")
        else:
            Path("t.csv").touch()
        message = run.communicate()[1].decode()
    assert (run.returncode, f"{edited}: changed while it was in use" in message) == (
        (2, True) if edited else (0, False)
    )


@pytest.mark.parametrize("edited", ["t.csv", "x.npy", "d.npz"])
def test_an_edit_that_leaves_the_times_of_a_streamed_file_alone_is_noticed(tapdbg, edited):
    configure_streaming(tapdbg, edited)
    with open(edited, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        at = content.find(b"." if edited == "t.csv" else VALUES[0, 0].tobytes()) + 1
        content[at] = content[at]  # Only the first write to a page sets the times.
        with tapdbg.start("train", "--watch", "x", stderr=subprocess.PIPE) as run:
            run.stdout.readline()
            content[at] ^= 1
            message = run.communicate()[1].decode()
    assert run.returncode == 2
    assert edited in message and "changed while it was in use" in message
