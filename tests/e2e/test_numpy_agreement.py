"""Seeded random calls and subscripts, which must give what NumPy gives in float64, gradients included."""

import random
import warnings

import numpy as np
import pytest

_numbers = np.random.default_rng(5)
SHAPES = {
    "a": (3, 4),
    "b": (3, 4),
    "v": (4,),
    "w": (3,),
    "t": (2, 3, 4),
    "q": (2, 3, 1, 4),
    "m": (3, 3),
    "n": (2, 3, 3),
}
REAL = {name: _numbers.standard_normal(shape).astype(np.float32).astype(float) for name, shape in SHAPES.items()}
VALUES = REAL | {
    "ids": np.array([2, 0, 2, 1]),
    "whole": np.array([[12, -7, 0, 255], [18, 3, 5, -1000]]),
    "holes": np.array([[1, np.nan, 3, -2], [np.nan, np.nan, 0.5, 4], [7, 2, 2, np.nan]]),
    "odd": np.array([0, -0.0, 1, -1, 0.5, -2.5, 8, 1000, 2**-20, 2.0**60, np.inf, -np.inf, np.nan]),
}


def listed(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


# These have a gradient for each real variable that they name.
SMOOTH = listed("""
np.add(a, v); np.subtract(a, v); np.multiply(a, v); np.divide(a, 3 + v); np.power(abs(a), v); np.negative(a)
np.reciprocal(a); np.cbrt(a); np.hypot(a, v); np.fmod(5 * a, v); np.mod(5 * a, v); np.ldexp(a, ids); np.fabs(a)
np.fmax(a, v); np.fmin(a, v); np.exp2(a); np.expm1(a); np.log2(abs(a)); np.log10(abs(a)); np.logaddexp(a, v)
np.logaddexp2(a, v); np.logaddexp(a, a); np.tan(a / 3); np.arcsin(np.tanh(a)); np.arccos(np.tanh(a)); np.arctan(a)
np.arctan2(a, v); np.sinh(a); np.cosh(a); np.arcsinh(a); np.arcsinh(a - a[0, 0]); np.arccosh(1.1 + a * a); np.i0(3 * a)
np.arctanh(a / 4); np.deg2rad(a); np.rad2deg(a) / 50; np.sinc(a); np.sinc(a / 20); np.real(a); np.conj(a); np.copy(a)
np.clip(a, v, b); np.clip(a, 0.5, -0.5); np.clip(a, a_max=0.1, a_min=None); np.select([a > 0, b > 0], [a, v], 7)
np.append(a, v); np.append(a, b, 1); np.concatenate([a, v], axis=None); np.hstack([a, b]); np.hstack([v, w])
np.vstack([a, v]); np.dstack([a, b]); np.dstack([v, v]); np.split(t, 2, -1)[1]; np.split(a, [1, -1], 1)[1]
np.array_split(t, 3, 2)[0]; np.array_split(t, 3, 2)[2]; np.hsplit(a, 2)[1]; np.vsplit(a, 3)[2]; np.dsplit(t, [3])[1]
np.meshgrid(v, w)[0]; np.meshgrid(v, w, v, indexing='ij')[1]; np.broadcast_to(v, (2, 4)); np.full((2, 4), v)
np.fliplr(t); np.flipud(t); np.rot90(a); np.rot90(t, 2); np.rot90(t, -1, (2, 0)); np.ravel(t); np.squeeze(q)
np.squeeze(q, -2); np.expand_dims(a, (0, -1)); np.tril(t, -1); np.triu(a, 1); np.tril(v); np.diag(v, -1); np.diag(a, 1)
np.diagflat(a[:2, :2], 2); np.trace(t, 1, 1, 2); np.vander(v); np.vander(v, 3, True); np.linspace(v, 2 * v, 3, axis=1)
np.linspace(w[0], 2, 4, False); np.logspace(0, v / 3, 3); np.geomspace(1, 2 + v * v, 3, axis=-1)
np.repeat(a, [2, 0, 1], 0); np.average(a, 1, abs(v)); np.average(t, 1, abs(w)); np.average(a, weights=abs(b))
np.corrcoef(a); np.diff(t, 2); np.var(a, ddof=1); np.std(t, axis=(0, 2), ddof=1, keepdims=True)
np.max(a, 1, initial=0.7); np.prod(a - a[1, 1], 1); np.cumprod(a - a[1, 1], 1); np.bincount([2, 0, 2, 5], v)
np.percentile(a, [10, 75], 1); np.matmul(t, v); np.dot(a, v); np.dot(n, t); np.dot(v, 2); np.inner(t, a); np.vdot(a, b)
np.outer(a, w); np.kron(a, v); np.kron(m, t); np.cross(m, w); np.cross(a, b, axis=0); np.tensordot(t, a)
np.tensordot(t, a, (1, 0)); np.tensordot(v, w, 0); np.tensordot(t, q, ([2, 0], [-1, 0])); np.einsum('ii', m)
np.einsum('...ii->...i', n); np.einsum('...ij,...jk', n, a); np.einsum('ba', a); np.einsum('i,ij,j', w, a, v)
np.einsum('abcd,bc->dac', q, a); np.correlate(v, w); np.correlate(w, v); np.correlate(v, w[:2], 'same')
np.correlate(w[:2], v, 'same'); np.correlate(v, w, 'full'); np.correlate(w, v, 'same')
np.linalg.det(n); np.linalg.inv(n); np.linalg.solve(m, w); np.linalg.solve(n, t); np.linalg.slogdet(n)[1]
np.linalg.cholesky(a @ a.T); np.linalg.eigvalsh(n); abs(np.linalg.eigh(n)[1]); np.linalg.qr(a.T)[0]; np.linalg.qr(t)[0]
np.linalg.qr(t)[1]; np.linalg.qr(a.T, 'complete')[1]; np.linalg.svd(t)[1]; abs(np.linalg.svd(a.T, False)[0])
abs(np.linalg.svd(t, False)[2]); np.linalg.svd(m, compute_uv=False); np.linalg.pinv(t); np.linalg.lstsq(a.T, v, None)[0]
np.linalg.norm(a, 'fro'); np.linalg.norm(a, 'nuc'); np.linalg.norm(a, 2); np.linalg.norm(a, -2); np.linalg.norm(a, 1)
np.linalg.norm(t, -np.inf, (2, 0), True); np.linalg.norm(v, 3); np.linalg.norm(t); np.linalg.norm(a, np.inf, 1)
a.T; (a * b).T.sum(axis=0); t.mean(); t.reshape(4, 6); t.transpose(1, 0, 2); a.reshape(a.shape[::-1]); a.flatten()
t.reshape(t.shape[:-1] + (2, 2)); t.reshape((-1,) + t.shape[2:]) / t.size; a[:, np.newaxis].astype(float)
a if t.ndim == 3 else a[9]; a if v[0] > 0 else b; a[(0, 1)]; a[(0, 1),]; t[0, :, [0, 1]]; t[ids % 2, :, ids]
""")
EXACT = listed("""
np.ceil(odd); np.trunc(odd); np.rint(odd); np.round(odd); np.round(a, 2); np.round(100 * a, -1); np.signbit(odd[:-1])
np.isposinf(odd); np.isneginf(odd); np.nan_to_num(odd, posinf=9, neginf=-9, nan=3); np.heaviside(odd, 0.25)
np.floor(np.log2(odd)); np.floor(np.log10([1, 10, 100, 1000, 1e4, 1e5, 999])); np.arcsinh(odd); np.arctan(odd)
np.cbrt(odd); np.hypot(odd, 3); np.logaddexp(odd, odd); np.logaddexp(odd, 0); np.fmax(odd, 0.7); np.fmin(0.7, odd)
np.angle(a); np.imag(a); np.isclose(odd, odd); np.isclose(odd, odd + 1e-6, equal_nan=True); np.allclose(a, b)
np.isreal(a); odd // 0.25; 1 // 0.1; np.floor_divide(whole, -4); np.gcd(whole, whole[0]); np.lcm(whole, 6)
np.bitwise_and(whole, whole[1]); np.bitwise_or(whole, 6); np.bitwise_xor(whole, whole[0]); np.bitwise_not(whole)
np.left_shift(whole, ids); np.right_shift(whole, ids); np.equal(ids, 2); np.not_equal(ids, 2); np.less(a, v)
np.less_equal(ids, 1); np.greater(a, v); np.greater_equal(ids, 1); np.logical_and(ids, v); np.logical_or(ids, 0)
np.logical_xor(ids, 1); np.logical_not(ids); (3 * a).astype('int32'); ids.astype(bool); np.shape(t); np.ndim(t)
np.size(t); len(t); np.zeros((2, 1)); np.ones(3); np.full_like(a, 2); np.eye(3, 4, 1); np.identity(2); np.tri(3, 4, -1)
np.arange(4); np.arange(1, 0, -0.1); np.arange(3, 1); np.linspace(0, 1, 1); np.linspace(0, 1, 5, retstep=True)[1]
np.unravel_index([7, 23], (2, 3, 4))[1]; np.isin(whole, [0, 3])
np.searchsorted([0, 1, 1, 2, 8], odd); np.searchsorted([0, 1, 1, 2, 8], odd, 'right'); np.digitize(a, [-1, 0, 1])
np.digitize(ids, [2, 1, 0]); np.bincount(ids, minlength=5); np.histogram(t, 4)[0]; np.histogram(t, 3, (0, 1))[1]
np.histogram(ids, [0, 1, 2])[0]; np.nanargmax(holes, 1); np.nanargmin(holes); np.nancumsum(holes, 1)
np.nancumprod(holes); np.median(holes, 0); np.nanquantile(holes, [0.3, 1], 1); np.nanpercentile(holes, 40)
np.nanmax(holes[:2], 0); np.take(v, np.argpartition(v, 1))[1]
np.bartlett(5); np.hamming(4); np.hanning(1); np.blackman(6); np.kaiser(5, 4); np.linalg.slogdet(n)[0]
np.linalg.matrix_rank(np.outer(ids, ids)); np.linalg.matrix_rank(t); np.linalg.qr(a.T, 'complete')[0]
abs(np.linalg.svd(a)[2]); np.linalg.pinv(np.outer(ids, ids)); np.linalg.det(np.ones((2, 2))); np.pi * np.e
""")


def random_calls(draw):
    def axes(rank, several=True):
        some = tuple(axis - draw.choice([0, rank]) for axis in draw.sample(range(rank), draw.randint(1, rank)))
        return draw.choice([None, some[0], some[0], *([some] * several)])

    def tensor():
        name = draw.choice("vatq")
        return name, len(SHAPES[name])

    def keep():
        return f"keepdims={draw.random() < 0.5}"

    for _ in range(3):
        for name in [
            "sum",
            "mean",
            "max",
            "min",
            "amax",
            "amin",
            "prod",
            "ptp",
            "median",
            "any",
            "all",
            "count_nonzero",
        ]:
            x, rank = tensor()
            yield f"np.{name}({x}, axis={axes(rank)}, {keep()})"
        for name in ["nansum", "nanprod", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin", "nanmedian"]:
            yield f"np.{name}(holes, axis={axes(2)}, {keep()})"
        for name in ["argmax", "argmin", "cumsum", "cumprod", "sort", "argsort"]:
            x, rank = tensor()
            yield f"np.{name}({x}, axis={axes(rank, False)}{', ' + keep() if 'argm' in name else ''})"
        for method in ["linear", "lower", "higher", "nearest", "midpoint"]:
            x, rank = tensor()
            q = draw.choice([0, 0.37, 1, [0.21, 0.83]])
            yield f"np.quantile({x}, {q}, axis={axes(rank)}, method='{method}', {keep()})"
        for mode in ["constant", "reflect", "symmetric", "edge", "wrap"]:
            widths = draw.choice([1, (2, 0), [(draw.randint(0, 5), draw.randint(0, 3)) for _ in range(2)]])
            yield f"np.pad(a, {widths}, '{mode}'{', constant_values=2' * (mode == 'constant')})"
        x, rank = tensor()
        yield f"np.flip({x}, {axes(rank)})"
        yield f"np.roll({x}, {draw.randint(-9, 9)}, {axes(rank)})"
        yield f"np.repeat({x}, {draw.randint(0, 3)}, {axes(rank, False)})"
        yield f"np.tile({x}, {[draw.randint(1, 2) for _ in range(draw.randint(1, 3))]})"
        yield f"np.take({x}, [0, -1], {axes(rank, False)})"
        yield f"np.moveaxis(q, {draw.sample(range(4), 2)}, {draw.sample(range(-4, 0), 2)})"
        yield f"np.swapaxes(q, {draw.randrange(-4, 4)}, {draw.randrange(-4, 4)})"
        yield "np.diagonal(t, {}, {}, {})".format(draw.randint(-4, 4), *draw.sample(range(3), 2))
    for _ in range(40):
        letters = {2: "ab", 3: "cd", 4: "ef"}
        names = draw.choices("avwtmn", k=draw.randint(1, 3))
        terms = ["".join(draw.choice(letters[size]) for size in SHAPES[name]) for name in names]
        used = sorted(set("".join(terms)))
        result = "".join(draw.sample(used, draw.randint(0, min(3, len(used)))))
        yield f"np.einsum('{','.join(terms)}->{result}', {', '.join(names)})"


def random_subscript(draw):
    def part():
        bound = lambda: draw.choice(["", "", draw.randint(-5, 5)])  # noqa: E731
        index = lambda: draw.randint(-3, 2)  # noqa: E731
        return draw.choice(
            [
                *(index(), index(), ":", "None", "...", "argmax(w)", "ids[:2] // 2"),
                *([index(), index()], [[index()], [index()]], [index()], (index(), index())),
                f"{bound()}:{bound()}:{draw.choice(['', 2, -1, -2])}",
            ]
        )

    return f"{draw.choice('tq')}[{', '.join(str(part()) for _ in range(draw.randint(1, 4)))}]"


def reference(expression, values=VALUES):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Out of bound index")  # NumPy only warns of one if the result is empty.
        return np.asarray(eval(expression, {"np": np, "argmax": np.argmax} | values), float)


def evaluate(tapdbg, expressions):
    for name, value in VALUES.items():
        np.save(f"{name}.npy", value.astype(np.float32))
    lets = [f"--let={name}=@{name}.npy" for name in VALUES]
    records = tapdbg("eval", "--show", "values", *lets, "--", *expressions).records
    return [np.array(record["value"], float).reshape(record["shape"]) for record in records]


def assert_all_close(labels, found, expected, tolerance):
    def agrees(ours, theirs):
        return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True)

    triples = zip(labels, found, expected, strict=True)
    wrong = [f"{label}:\n{ours}\nexpected\n{theirs}" for label, ours, theirs in triples if not agrees(ours, theirs)]
    assert not wrong, "\n".join(wrong)


def check_values(tapdbg, expressions):
    assert_all_close(expressions, evaluate(tapdbg, expressions), map(reference, expressions), 1e-5)


def weights(shape):
    return np.cos(np.arange(np.prod(shape, dtype=int))).reshape(shape)


def slope(expression, name, values, way):
    def objective(step):
        result = reference(expression, values | {name: values[name] + step * way})
        return np.sum(np.sin(result) * weights(result.shape))

    return (objective(1e-5) - objective(-1e-5)) / 2e-5


def check_gradients(tapdbg, expressions, second=False):
    """Each derivative along one direction, against central differences."""
    texts, expected = [], []
    for expression in expressions:
        shape = reference(expression).shape
        objective = f"sum(sin({expression}) * reshape(cos(arange({np.prod(shape, dtype=int)})), {list(shape)}))"
        for name in sorted(REAL.keys() & compile(expression, "", "eval").co_names):
            way, way_text = np.cos(9 * VALUES[name]), f"stop_gradient(cos(9 * {name}))"
            first = f"sum(grad({objective}, {name}) * {way_text})"
            texts.append(f"sum(grad({first}, {name}) * {way_text})" if second else first)
            at = lambda step: slope(expression, name, VALUES | {name: VALUES[name] + step * way}, way)  # noqa: B023, E731
            expected.append(np.array((at(1e-4) - at(-1e-4)) / 2e-4 if second else at(0)))
    assert_all_close(texts, evaluate(tapdbg, texts), expected, 2e-3 if second else 2e-4)


def test_values(tapdbg):
    check_values(tapdbg, SMOOTH + EXACT)


@pytest.mark.parametrize("second", [False, True])
def test_gradients(tapdbg, second):
    check_gradients(tapdbg, SMOOTH, second)


def test_options_of_functions(tapdbg):
    calls = list(dict.fromkeys(random_calls(random.Random(1))))
    check_values(tapdbg, calls)
    check_gradients(tapdbg, calls)


def test_subscripts(tapdbg):
    draw = random.Random(2)
    valid, refused = [], []
    for subscript in dict.fromkeys(random_subscript(draw) for _ in range(1200)):
        try:
            reference(subscript)
            valid.append(subscript)
        except (IndexError, DeprecationWarning):
            refused.append(subscript)
    assert len(valid) > 300
    check_values(tapdbg, valid)
    check_gradients(tapdbg, valid[:100])
    lets = [f"--let={name}=@{name}.npy" for name in VALUES]
    for subscript in refused[:15]:
        tapdbg("eval", *lets, subscript, status=2)
