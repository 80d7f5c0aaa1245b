"""Images, feature maps and attention as tiles, in the terminal and in TensorBoard."""

import struct
import zlib

import numpy as np
import pytest
from conftest import dense
from test_sinks import message_fields, read_summaries
from test_terminal import on_terminal


@pytest.fixture
def images(tapdbg):
    values = np.random.default_rng(0).integers(0, 256, (4, 56, 56, 3))
    np.save("x.npy", values)
    np.save("y.npy", np.zeros(4))
    data = {"train": {"x": "x.npy", "y": "y.npy"}, "shuffle": False}
    tapdbg.config(data=data, model=["flatten", dense(1, "sigmoid")], loss="mse", epochs=40)
    return values


def decode_png(png):
    """Of 8-bit RGBA in one IDAT chunk."""
    width, height, depth, kind = struct.unpack_from(">IIBB", png, 16)
    assert (png[:4], depth, kind) == (b"\x89PNG", 8, 6)
    rows = np.frombuffer(zlib.decompress(png[png.index(b"IDAT") + 4 : -16]), np.uint8).reshape(height, -1)
    pixels = np.zeros((height + 1, width + 1, 4), int)
    for y, x in np.ndindex(height, width):
        near = np.array([pixels[y + 1, x], pixels[y, x + 1], pixels[y, x]])
        paeth = np.choose(abs(near[0] + near[1] - near[2] - near).argmin(0), near)
        guess = [0, near[0], near[1], (near[0] + near[1]) // 2, paeth][rows[y, 0]]
        pixels[y + 1, x + 1] = (rows[y, 1 + 4 * x : 5 + 4 * x] + guess) % 256
    return pixels[1:, 1:]


def test_tensorboard_gets_the_pixels_of_images(tapdbg, images):
    tapdbg("train", "--watch", "x[:2]", "--watch", "layer1", "--tensorboard", "board")
    summaries = read_summaries("board")
    assert list(summaries) == ["x[:2]", "x[:2]/image", "layer1"]
    assert list(summaries["x[:2]/image"]) == [*range(1, 17), *range(17, 33, 2), 33, 37]
    image = message_fields(summaries["x[:2]/image"][1][4])
    pixels = decode_png(image[4])
    assert pixels.shape == (image[1], image[2], image[3]) == (56, 114, 4)
    assert np.array_equal(pixels[:, :56, :3], images[0]) and np.array_equal(pixels[:, 58:, :3], images[1])


def test_show_image_draws_a_matrix_at_every_step(tapdbg):
    tapdbg("train", "--max-steps", 20, "--watch", "layer2.kernel", "--show", "image", "--tensorboard", "board")
    assert list(read_summaries("board")["layer2.kernel/image"]) == list(range(1, 21))


def test_the_terminal_draws_images_unless_asked_for_values(tapdbg, images):
    red, green, blue = images[0, 0, 0]
    output = on_terminal(tapdbg, "eval", "--at", 1, "x[:1]", "--show", "image", COLORTERM="truecolor")
    assert output.count("▀") == 56 * 28 and f"\x1b[38;2;{red};{green};{blue}m▀" in output
    assert "as RGB, shrunk" in on_terminal(tapdbg, "eval", "--at", 1, "x")
    assert "▀" not in on_terminal(tapdbg, "eval", "--at", 1, "x[:1, :10, :10]", "--show", "values")


def test_without_colour_a_picture_is_shaded(tapdbg):
    text = tapdbg("eval", "log([[1, 9], [0, 3]])", "--show", "image", "--format", "text").stdout.decode()
    assert "  " + "." * 12 + "@" * 12 + "\n" in text and "  " + "!" * 12 + "+" * 12 + "\n" in text
    assert "0 .:-=+*#%@ 2.2  ! not finite" in text
