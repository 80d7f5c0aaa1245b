"""Transposes, images with their channels first, and loops that are written out: the values, and the work they take."""

import itertools

import numpy as np
import pytest
from test_conformance import save_weights

FIRST = "data_format='channels_first'"


def whole_numbers(*shape):
    """Their sums are exact in any order."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype("float32")


def evaluate(tapdbg, expressions, env=None, **variables):
    for name, value in variables.items():
        np.save(f"{name}.npy", value)
    lets = (f"--let={name}=@{name}.npy" for name in variables)
    records = tapdbg("eval", "--show=values", *lets, "--", *expressions, env=env).records
    assert len(records) == len(expressions)
    return [np.array(record["value"], float).reshape(record["shape"]) for record in records]


@pytest.mark.parametrize("env", [{}, {"TAPDBG_ISA": "portable"}])
@pytest.mark.parametrize("shape", [(37, 131), (3, 70, 5), (17, 2, 3, 9), (1, 6, 1, 18)])
def test_every_order_of_axes_agrees_with_numpy(tapdbg, shape, env):
    a = np.arange(np.prod(shape), dtype="float32").reshape(shape)
    orders = [list(order) for order in itertools.permutations(range(a.ndim))]
    found = evaluate(tapdbg, [f"transpose(transpose(a, {order}), {orders[1]})" for order in orders], env, a=a)
    found += evaluate(tapdbg, [f"transpose(a, {order})" for order in orders], env, a=a)
    expected = [a.transpose(order).transpose(orders[1]) for order in orders] + [a.transpose(order) for order in orders]
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other)


OPERATIONS = [
    "relu({0}) * c[:, None, None] + {0}",
    "where({0} > b, {0}, b[0]) - b[:, :1]",
    "{0} * max({0}, [2, 3], true)",
    "sum({0}, [0, 2, 3]) + sum({0}, [0, 3])[:, 1]",
    "sum({0}, 1)",
    "pad({0}, [[0, 0], [1, 0], [1, 2], [0, 1]])",
    "pad({0}, [[0, 0], [0, 0], [1, 2], [2, 1]], 'reflect')",
    "concatenate([b, {0}, {0} > 0], 1)",
    "{0}[:, 1:5, ::-2, 1]",
    "{0}[:, :, [[0, 1], [3, 1]]]",
    "split({0}, 3, 1)[2]",
    "repeat({0}, 2, 3) + tile({0}, [1, 1, 1, 2])",
    "reshape({0}, [len(a), 2, 3, 1, 20]) * 2",
    "reshape(swapaxes(reshape({0}, [-1, 2, 3, 4, 5]), 1, 2), a.shape) + {0}",
    "reshape({0}, [-1, 120])",
    "reshape({0}, [-1, 8, 15])",
    "swapaxes(reshape({0}, [-1, 6, 20]), 1, 2) @ b[0, :, 0]",
    "swapaxes(swapaxes({0}, 2, 3)[..., :4, :], 2, 3) * swapaxes({0}[..., :4], 2, 3)",
    "{0}[None] + stack([b, b])",
    "cumsum({0}, 2) + stop_gradient({0})",
]


@pytest.mark.parametrize("samples", [1, 3])
def test_operations_on_images_with_channels_first_and_their_derivatives(tapdbg, samples):
    a = whole_numbers(samples, 6, 4, 5)

    def results(images):
        values = [operation.format(images) for operation in OPERATIONS]
        # A maximum's gradient is shared among equals, which would not be exact.
        slopes = [f"grad(square({value}), a)" for value in values if "max(" not in value]
        curvatures = [f"grad(b * {slope}, a)" for slope in slopes]
        broadcast = [f"grad(square({values[0]}), c)", f"grad(square({values[1]}), b)"]
        return evaluate(tapdbg, values + slopes + curvatures + broadcast, a=a, b=a[:, ::-1] + 1, c=whole_numbers(6))

    # Pooling one pixel at a time changes nothing but how the images are stored.
    for found, expected in zip(results(f"max_pool(a, 1, {FIRST})"), results("a"), strict=True):
        assert found.shape == expected.shape
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("size", "stride", "margins"), [(3, 1, [1, 0]), (3, 2, [1, 1]), (4, 2, [1, 1]), (5, 3, [2, 1])]
)
def test_padding_by_numbers_is_that_of_pad(tapdbg, size, stride, margins):
    widths = [[0, 0], *([margin] * 2 for margin in margins), [0, 0]]
    crop = ", ".join(f"{margin}:{-margin or None}" for margin in margins)
    spread = f"conv_transpose(a, k, {stride}, output_padding={stride - 1}"
    pairs = [
        (f"conv(a, k, {stride}, {margins})", f"conv(pad(a, {widths}), k, {stride})"),
        (f"depthwise_conv(a, k, {stride}, {margins})", f"depthwise_conv(pad(a, {widths}), k, {stride})"),
        (f"{spread}, padding={margins})", f"{spread})[:, {crop}]"),
        (f"max_pool(a, {size}, {stride}, {margins})", f"max_pool(pad(a, {widths}, 'constant', -9), {size}, {stride})"),
    ]
    expressions = [
        form.format(each)
        for pair in pairs
        for form in ("{}", "grad(square({}), a)", "grad(square({}) * k[0, 0, 0, 0], k)")
        for each in pair
    ]
    found = evaluate(tapdbg, expressions, a=whole_numbers(2, 8, 7, 3), k=whole_numbers(size, size, 3, 3))
    for text, one, other in zip(expressions[::2], found[::2], found[1::2], strict=True):
        assert one.shape == other.shape and (one == other).all(), text


def test_padding_counts_for_nothing_in_a_mean_and_has_a_limit(tapdbg):
    [means] = evaluate(tapdbg, ["average_pool(a, 3, 2, 1)"], a=np.arange(4, dtype="float32").reshape(1, 4, 1))
    assert means.ravel().tolist() == [0.5, 2]
    assert "under half of the window [3]" in tapdbg("eval", "max_pool(ones([1, 9, 1]), 3, 1, 2)", status=2).stderr


def configure(tapdbg, x, parameters, *statements):
    np.save("x.npy", x)
    step = [*statements, {"backward": "loss", "weights": "**"}, {"optimize": "**"}]
    rng = np.random.default_rng(0)
    save_weights("weights", {name: rng.standard_normal(shape, "float32") for name, shape in parameters.items()})
    data = {"train": {"x": "x.npy"}, "shuffle": False}
    tapdbg.config(
        data=data,
        batch_size=len(x),
        epochs=2,
        parameters=parameters,
        weights="weights",
        step=step,
        optimizer="torch_adam",
    )


def residual_network(tapdbg, x, *more):
    configure(
        tapdbg,
        x,
        {"k1": [3, 3, 2, 6], "k2": [3, 3, 6, 6], "bias": [6]},
        f"first = conv(x, k1, padding=1, {FIRST}) + bias[:, None, None]",
        "normal = batch_normalization(first, mean(first, [0, 2, 3]), var(first, [0, 2, 3]), 1)",
        "active = relu(normal)",
        "skip = active",
        f"both = conv(active, k2, padding=1, {FIRST}) + skip",
        *more,
        f"loss = sum(square(max_pool(both, 2, {FIRST})))",
    )


def kernels(tapdbg):
    return tapdbg("list", "--graph").records


def test_only_the_input_of_a_network_is_transposed(tapdbg):
    residual_network(tapdbg, whole_numbers(3, 2, 4, 5))
    assert [each["shape"] for each in kernels(tapdbg) if each["ops"][0].startswith("transpose")] == [[3, 4, 5, 2]]


def test_each_name_has_its_own_gradient_and_watching_changes_no_bit(tapdbg):
    residual_network(tapdbg, whole_numbers(3, 2, 4, 5))
    plain, watched = tapdbg("train", "--watch=k1"), tapdbg("train", "--watch=**", "--eager", "--show=values")
    assert plain.values("k1") == watched.values("k1") != []
    value = {name: np.array(watched.values(name)[0]) for name in ("normal", "normal.grad", "active.grad", "skip.grad")}
    assert {each.shape for each in value.values()} == {(3, 6, 4, 5)}
    np.testing.assert_array_equal(value["skip.grad"], watched.values("both.grad")[0])
    np.testing.assert_array_equal(value["normal.grad"], value["active.grad"] * (value["normal"] > 0))
    assert (value["active.grad"] != value["skip.grad"]).all()


def test_why_names_elements_with_their_channels_first(tapdbg):
    residual_network(tapdbg, whole_numbers(3, 2, 4, 5))
    [record] = tapdbg("debug", "--ex=why active[2, 5, 1, 3]").records
    assert [(each["name"], each["index"]) for each in record["inputs"]] == [("normal", [2, 5, 1, 3])]


@pytest.mark.parametrize(("term", "direction"), [("log(abs(y))", "forward"), ("sqrt(abs(y))", "backward")])
def test_blame_gives_an_index_with_its_channels_first(tapdbg, term, direction):
    x = np.ones((3, 2, 4, 5), "float32")
    x[2, 1, 0, 3] = 0
    configure(tapdbg, x, {"w": [2, 1, 1]}, f"y = max_pool(x, 1, {FIRST}) * w", f"z = {term}", "loss = sum(z)")
    record = tapdbg("train", status=1).records[-1]
    assert (record["pass"], record["name"], record["index"], record["row"]) == (direction, "z", [2, 1, 0, 3], 2)


def test_products_read_transposed_factors_where_they_are(tapdbg):
    x, w = whole_numbers(7, 5), whole_numbers(3, 5)
    products = ["x @ transpose(w)", "transpose(x) @ x", "x[None] @ swapaxes(w[None], 1, 2)"]
    found = evaluate(tapdbg, [*products, f"grad(square({products[0]}), w)"], x=x, w=w)
    for one, other in zip(found, [x @ w.T, x.T @ x, (x @ w.T)[None], 2 * (x @ w.T).T @ x], strict=True):
        np.testing.assert_array_equal(one, other)
    configure(tapdbg, x, {"w": [3, 5]}, f"loss = sum(square({products[0]}))")
    assert not [each for each in kernels(tapdbg) if each["ops"][0].startswith("transpose")]


@pytest.mark.parametrize("rows", [":", "1:"])
def test_products_that_share_a_transpose_have_one_product_for_its_gradient(tapdbg, rows):
    x = whole_numbers(7, 3, 5)
    parts = [x[:, 0], x[:, 1], x[len(rows) - 1 :, 2]]
    loss = f"loss = sum(x[:, 0] @ k) + sum(x[:, 1] @ k) + sum(x[{rows}, 2] @ k) + sum(k * 2)"
    configure(tapdbg, x, {"w": [4, 5]}, "k = w.T", loss)
    gradient = tapdbg("train", "--watch=w.grad").values("w.grad")[0]
    np.testing.assert_array_equal(gradient, [np.concatenate(parts).sum(0) + 2] * 4)
    assert sum(each["pass"] == "backward" and each["ops"][0].startswith("matmul") for each in kernels(tapdbg)) == 1


def test_a_variance_about_a_given_mean_has_the_same_derivatives(tapdbg):
    forms = ["var(a, [0, 2])", "var(a, [0, 2], mean=mean(a, [0, 2]))"]
    orders = ["{}", "grad(square({}), a)", "grad(grad(square({}), a)[0], a)"]
    found = evaluate(tapdbg, [order.format(form) for order in orders for form in forms], a=whole_numbers(3, 2, 5))
    for one, other in zip(found[::2], found[1::2], strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)
