"""One harness for every operation: values against NumPy in float64, and derivatives against finite differences."""

import math

import numpy as np
import pytest

SHAPES = {
    "a": (3, 5),
    "b": (3, 5),
    "row": (5,),
    "column": (3, 1),
    "m": (5, 19),
    "t": (2, 3, 5),
    "u": (2, 5, 4),
    "s": (),
}
IDS = np.array([4, 0, 4])


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def elu(x, alpha=1.0):
    return np.where(x > 0, x, alpha * np.expm1(x))


REFERENCE = {name: getattr(np, name) for name in dir(np) if not name.startswith("_")} | {
    "abs": np.abs,
    "max": np.max,
    "min": np.min,
    "ids": IDS,
    "norm": np.linalg.norm,
    "logsumexp": lambda x, **options: np.log(np.sum(np.exp(x), **options)),
    "one_hot": lambda x, classes: np.eye(classes)[x],
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, negative_slope=0.2: np.where(x > 0, x, negative_slope * x),
    "elu": elu,
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "exponential": np.exp,
    "softmax": softmax,
    "log_softmax": lambda x, axis=-1: np.log(softmax(x, axis)),
}

# Each is NumPy as well as tapdbg.
SMOOTH = """
a + row; a - column; row - a; a * b; column * row; a / (2 + square(b)); s / (3 + a * a); -a; t * s; t + column
(abs(a) + 1) ** b; a ** 2; a ** 3; a ** 4; a ** 5; (abs(a) + 1) ** 0.5; 2 ** a; (a * 7) % (abs(b) + 1)
a @ m; a @ row; row @ m; row @ row; t @ m; t @ u; a @ u; row @ u; transpose(a) @ b
abs(a); exp(a); log(abs(a)); log1p(abs(a)); sqrt(abs(a)); square(a); sin(3 * a); cos(3 * a); tanh(a)
clip(a, -0.5, 0.5); maximum(a, row); minimum(a, column); where(a > b, a * a, row)
sum(t); sum(t, axis=1); sum(t, axis=(0, 2), keepdims=True); mean(t, axis=-1); mean(m)
max(t, axis=0); min(t, axis=(1, 2))
max(m); std(t, axis=1); var(t); norm(a); norm(a, axis=1); norm(a, ord=1, axis=0); logsumexp(t, axis=1, keepdims=True)
sort(t, axis=1); cumsum(t, axis=1); cumsum(a)
take(a, ids, axis=1); take(a, ids); take_along_axis(a, ids[:, None], axis=1)
concatenate([a, column, b], axis=1); stack([a, b], axis=-1); reshape(t, (5, -1)); transpose(t, (1, 2, 0))
a[1]; a[-1, :3]; t[..., -1]; a[:, None]; t[:, ::-1, 1::2]; a[:, [0, 0, 3]]; m[1:-1, 17:3:-4]; a[:, ids]; a[9:]
linear(a); relu(a); leaky_relu(a); leaky_relu(a, negative_slope=0.5); elu(a); selu(a); gelu(a); silu(a); sigmoid(a)
softplus(a); softsign(a); exponential(a); softmax(a); softmax(t, axis=1); log_softmax(a)
"""
STEPWISE = """
a < b; a <= row; a > 0; a >= a; a == b; a != b; (a > 0) & (b > 0); (a > 0) | (b > 0); ~(a > 0); sign(a); floor(5 * a)
(7 * a) // 2; isnan(log(a)); isfinite(log(a)); any(a > 1, axis=0); all(a > -1, axis=1); argmax(t, axis=1); argmin(a)
argsort(a); argsort(t, axis=0); one_hot(ids, 6); zeros_like(a); ones_like(t); sum(a > 0)
"""


def listed(text):
    return [expression.strip() for line in text.strip().splitlines() for expression in line.split(";")]


@pytest.fixture
def inputs(tapdbg):
    random = np.random.default_rng(3)
    values = {name: random.standard_normal(shape).astype(np.float32) for name, shape in SHAPES.items()}
    return {name: value.astype(np.float64) for name, value in values.items()}


def evaluate(tapdbg, expressions, values, isa):
    lets = []
    for name, value in (values | {"ids": IDS}).items():
        np.save(f"{name}.npy", value)
        lets += ["--let", f"{name}=@{name}.npy"]
    records = tapdbg("eval", *lets, "--", *expressions, env={"TAPDBG_ISA": isa}).records
    return [np.array(record["value"], np.float64).reshape(record["shape"]) for record in records]


def reference(expression, values):
    with np.errstate(invalid="ignore"):
        return np.asarray(eval(expression, REFERENCE | values), np.float64)


def objective(expression, values):
    """Unequal weights, so that a gradient sent to the wrong element shows."""
    result = reference(expression, values)
    return np.sum(np.sin(result) * np.cumsum(np.ones_like(result)).reshape(result.shape))


def objective_text(expression, values):
    shape = list(reference(expression, values).shape)
    return f"sum(sin({expression}) * reshape(cumsum(ones_like({expression})), {shape}))"


def finite_difference(function, values, name, step):
    gradient = np.zeros(values[name].shape)
    for index in np.ndindex(gradient.shape):
        nudge = np.zeros(gradient.shape)
        nudge[index] = step
        above, below = (function(values | {name: values[name] + sign * nudge}) for sign in (1, -1))
        gradient[index] = (above - below) / (2 * step)
    return gradient


def operands(expression):
    return [name for name in compile(expression, "", "eval").co_names if name in SHAPES]


def assert_close(found, expected, tolerance, label):
    assert found.shape == expected.shape, label
    np.testing.assert_allclose(found, expected, 0, tolerance * max(1, np.abs(expected).max(initial=0)), err_msg=label)


@pytest.mark.parametrize("isa", ["", "portable"])
def test_values(tapdbg, inputs, isa):
    expressions = listed(SMOOTH) + listed(STEPWISE)
    for expression, found in zip(expressions, evaluate(tapdbg, expressions, inputs, isa), strict=True):
        assert_close(found, reference(expression, inputs), 2e-6, expression)


def test_gradients(tapdbg, inputs):
    cases = [(expression, name) for expression in listed(SMOOTH) for name in operands(expression)]
    texts = [f"grad({objective_text(expression, inputs)}, {name})" for expression, name in cases]
    for (expression, name), found in zip(cases, evaluate(tapdbg, texts, inputs, ""), strict=True):
        expected = finite_difference(lambda values, e=expression: objective(e, values), inputs, name, 1e-6)
        assert_close(found, expected, 1e-4, f"{expression} for {name}")


def test_gradients_of_gradients(tapdbg, inputs):
    cases = [(expression, operands(expression)[0]) for expression in listed(SMOOTH)]
    texts = [
        f"grad(grad({objective_text(expression, inputs)}, {name}) * {name}_way, {name})" for expression, name in cases
    ]
    ways = {f"{name}_way": np.cos(100 * value) for name, value in inputs.items()}
    for (expression, name), found in zip(cases, evaluate(tapdbg, texts, inputs | ways, ""), strict=True):

        def slope(values, expression=expression, name=name):
            above, below = (
                objective(expression, values | {name: values[name] + h * ways[f"{name}_way"]}) for h in (1e-5, -1e-5)
            )
            return (above - below) / 2e-5

        assert_close(found, finite_difference(slope, inputs, name, 1e-4), 1e-3, f"{expression} for {name}")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("-2 ** 2", -4),
        ("2 ** -1", 0.5),
        ("2 ** 3 ** 2", 512),
        ("1 - 2 - 3", -4),
        ("-7 % 3", 2),
        ("1 < 2 < 2", False),
        ("not 1 > 2 and 0 or 3", True),
        ("[[1, 2], [3, 4]] @ [1, -1]", [-1, -1]),
        ("1e-30 * 1e-10", 0),
        ("log(0)", "-Infinity"),
        ("relu(0 / 0)", "NaN"),
        ("clip(0 / 0, 0, 1)", "NaN"),
        ("cos(0)", 1),
    ],
)
def test_constants(tapdbg, expression, value):
    (record,) = tapdbg("eval", expression).records
    assert record["value"] == value
    assert record["dtype"] == ("bool" if isinstance(value, bool) else "float32")


def test_stop_gradient(tapdbg):
    assert tapdbg("eval", "g=grad(a * stop_gradient(a), a)", "--let", "a=[2, 3]").values("g") == [[2, 3]]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("[1, 2] + [1, 2, 3]", "the shapes [2] and [3] do not broadcast\n  [1, 2] + [1, 2, 3]\n         ^"),
        ("sqr(2)", "did you mean 'qr' or 'sqrt'"),
        ("sum([1], axes=0)", "no 'axes' in sum(x, axis, keepdims)"),
        ("[1, 2][2]", "out of range"),
        ("[[1, 2], [3]]", "[2] and [1]"),
        ("(1 + ", "found the end"),
        ("2 ^ 3", "**"),
        ("(" * 5000 + "1" + ")" * 5000, "limit of 256"),
        ("+".join("1" * 5000), "limit of 256"),
        ("uniform([100000, 100000])", "too large"),
    ],
    ids=range(10),
)
def test_mistakes(tapdbg, expression, message):
    result = tapdbg("eval", expression, status=2)
    assert message in result.stderr
    assert result.stdout == b""
