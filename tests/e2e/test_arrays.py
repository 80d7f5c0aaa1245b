"""Arrays as NumPy writes them, through the binary."""

import gzip
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest


def train(tapdbg, *flags, status=0, x="x.npy", y="y.npy", **data):
    tapdbg.config(
        data={"train": {"x": x, "y": y}, "shuffle": False} | data,
        model=["flatten", {"type": "dense", "units": 1}],
        loss="mse",
        optimizer={"type": "sgd", "learning_rate": 0},
        epochs=1,
        batch_size=1000,
    )
    return tapdbg("train", "--watch", "x", "--watch", "y_true", *flags, status=status)


def test_every_type_in_both_byte_orders_and_both_layouts(tapdbg):
    random = np.random.default_rng(0)
    parts = []
    for code in "?bBhHiIlLefdg":
        for byte_order in "<>":
            for layout in "CF":
                dtype = np.dtype(code)
                if dtype.kind in "iu":
                    limits = np.iinfo(dtype)
                    values = random.integers(limits.min, limits.max, (2, 3, 4), dtype, endpoint=True)
                else:
                    values = random.normal(size=(2, 3, 4)) * random.integers(0, 2, (2, 3, 4))
                parts.append(values.astype(dtype.newbyteorder(byte_order), order=layout))
                np.save(f"x{len(parts):02}.npy", parts[-1])
    expected = np.concatenate([part.astype("float32") for part in parts])
    np.save("y.npy", np.zeros((len(expected), 1)))
    seen = train(tapdbg, "--on-nonfinite", "continue", x="x*.npy")  # Squares of 64-bit integers overflow.
    assert np.array_equal(np.float32(seen.values("x")[0]), expected)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_of_the_format(tapdbg, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.array([1.5, -2]), version)
    np.save("y.npy", [[1], [2]])
    assert train(tapdbg).values("x") == [[[1.5], [-2]]]


def test_idx_files_in_several_gzip_members(tapdbg):
    images = np.arange(250, 220, -1, dtype="uint8").reshape(2, 3, 5)
    Path("images").write_bytes(gzip.compress(struct.pack(">4I", 0x803, 2, 3, 5)) + gzip.compress(images.tobytes()))
    Path("labels").write_bytes(struct.pack(">3I2d", 0xE02, 2, 1, 0.5, -3))
    result = train(tapdbg, x="images", y="labels")
    assert result.values("x") == [images.tolist()]
    assert result.values("y_true") == [[[0.5], [-3]]]


def test_nan_is_a_missing_value(tapdbg):
    np.save("x.npy", [[1, 2], [np.nan, 4], [5, 6]])
    np.save("y.npy", [[1], [2], [3]])
    assert "x.npy: element [1, 0]" in train(tapdbg, status=2).stderr
    assert train(tapdbg, missing="drop").values("y_true") == [[[1], [3]]]
    assert train(tapdbg, missing="mean").values("x") == [[[1, 2], [3, 4], [5, 6]]]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}, {}]), "Python objects"),
        (np.zeros(2, "complex64"), "complex"),
        (np.zeros(2, [("a", "f4")]), "structured"),
        (np.array(["a", "b"]), "U1"),
        (np.zeros(2, "datetime64[s]"), "M8"),
        (np.float32(1), "shape []"),
        (np.zeros((2, 0)), "shape [2, 0]"),
        (np.zeros((3, 1)), "x has 3 samples"),
    ],
)
def test_an_array_that_cannot_be_used_is_refused(tapdbg, array, cause):
    np.save("x.npy", array)
    np.save("y.npy", np.zeros((2, 1)))
    message = train(tapdbg, status=2).stderr
    assert "x.npy" in message and cause in message


def test_damaged_gzip_is_never_read_as_data(tapdbg):
    np.save("y.npy", np.arange(200.0).reshape(-1, 1))
    whole = gzip.compress(Path("y.npy").read_bytes())
    wrong_checksum = whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:]
    for damaged in (whole[: len(whole) // 2], whole[:-3], wrong_checksum):
        Path("x.npy").write_bytes(damaged)
        assert "x.npy: the gzip data is" in train(tapdbg, status=2).stderr


def test_a_file_of_the_wrong_kind_gets_advice(tapdbg):
    with zipfile.ZipFile("x.zip", "w") as archive:
        archive.writestr("x.csv", "1\n2\n")
    np.save("y.npy", np.zeros(2))
    assert "unzip" in train(tapdbg, x="x.zip", status=2).stderr
    assert '{"x": ' in train(tapdbg, train="y.npy", status=2).stderr
