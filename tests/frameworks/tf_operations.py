"""A seeded random program with every operation that has a translation. Usage: SEED eager|graph [CASE...]

Each case gets variables of random sizes, some of them through a random earlier operation, and prints its result under
its name. So the self-check of a capture compares each result and each gradient with TensorFlow's.
"""

import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_callbacks

SEED, MODE, *CHOSEN = sys.argv[1:]
raw, nn, linalg = tf.raw_ops, tf.nn, tf.linalg
BEFORE = [tf.identity, tf.identity, tf.negative, tf.sin, lambda x: x * 0.7, lambda x: tf.reverse(x, [0])]


class Dice:
    """Gives the same sizes, options and variables at each step."""

    def __init__(self, number, variables):
        self.random = np.random.default_rng([int(SEED), number])
        self.variables, self.used = variables, 0
        self.a, self.b, self.c = map(int, self.random.integers(2, 6, 3))

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def flag(self):
        return self.pick(False, True)

    def axis(self):
        return self.pick(0, 1, 2, -1, -2)

    def ids(self, limit, *shape):
        return self.random.integers(limit, size=shape).astype("int32")

    def variable(self, *shape):
        start = self.random.uniform(-0.9, 0.9, shape or (self.a, self.b, self.c)).astype("float32")
        if self.used == len(self.variables):
            with tf.init_scope():
                self.variables.append(tf.Variable(start, name=f"{self.name}_in{self.used}"))
        self.used += 1
        return self.variables[self.used - 1]

    def x(self, *shape):
        return self.pick(*BEFORE)(self.variable(*shape))

    def other(self):
        return self.x(*self.pick((self.a, self.b, self.c), (self.c,), (self.b, 1)))

    def tied(self):
        """With zeros and equal elements."""
        x = self.x()
        return x + tf.stop_gradient(tf.round(2 * x) - x)

    def square(self):
        return self.x(self.a, self.b, self.b) + 4 * np.eye(self.b, dtype="float32")

    def image(self, channels=2):
        return self.x(2, self.a + 4, self.b + 4, channels)

    def padding(self):
        return self.pick("SAME", "VALID")


def of_any(function):
    return lambda d: function(d.x())


def of_positive(function):
    return lambda d: function(d.x() + 2.1)


def of_two(function):
    return lambda d: function(d.x(), d.other() + 2)


def reducing(function):
    return lambda d: function(d.x(), d.pick(None, d.axis(), [0, 2], []), d.flag())


def positive_definite(d):
    x = d.square()
    return tf.matmul(x, x, transpose_b=True)


ANY = (
    "abs acos asin asinh atan atanh ceil cos cosh erf erfc erfinv exp expm1 floor is_finite is_inf is_nan negative rint"
)
ANY += " round sigmoid sign sin sinh softplus softsign square tan tanh log_sigmoid l2_normalize"
TWO = "add atan2 divide divide_no_nan floordiv floormod maximum minimum multiply multiply_no_nan squared_difference"
TWO += " subtract xdivy xlog1py xlogy"
ACTIVATIONS = "elu gelu l2_loss log_softmax selu silu softmax"
POSITIVE = "acosh log log1p reciprocal rsqrt sqrt"
REDUCTIONS = "euclidean_norm logsumexp max mean min prod sum variance"
COMPARISONS = "equal not_equal less less_equal greater greater_equal"
CASES = {
    **{name: of_any(getattr(tf.math, name)) for name in ANY.split()},
    **{name: of_any(getattr(nn, name)) for name in ACTIVATIONS.split()},
    **{name: of_positive(getattr(tf.math, name)) for name in POSITIVE.split()},
    **{name: of_two(getattr(tf.math, name)) for name in TWO.split()},
    **{name: reducing(getattr(tf.math, f"reduce_{name}")) for name in REDUCTIONS.split()},
    **{
        name: lambda d, name=name: getattr(tf, name)(tf.round(2 * d.x()), tf.round(2 * d.x()))
        for name in COMPARISONS.split()
    },
    "old_add": lambda d: raw.Add(x=d.x(), y=d.other()),
    "add_n": lambda d: tf.add_n([d.variable(), d.x(), d.x()]),
    "pow": lambda d: (d.x() + 2) ** d.other(),
    "whole": lambda d: raw.Div(x=tf.cast(20 * d.x(), tf.int32), y=3) + tf.reduce_mean(tf.cast(9 * d.x(), tf.int32)),
    "logic": lambda d: (d.x() > 0) & ~(d.x() > 0.3) | tf.reduce_any(d.x() > 0.7, 0) ^ tf.reduce_all(d.x() > -0.8, 0),
    "arg": lambda d: tf.argmax(d.x(), 1) - tf.argmin(d.x(), -2),
    "ties_max": lambda d: tf.reduce_max(d.tied(), d.axis()),
    "ties_bounds": lambda d: tf.maximum(d.tied(), d.tied()) + tf.minimum(0.0, d.tied()) + tf.abs(d.tied()),
    "ties_clip": lambda d: tf.clip_by_value(d.tied(), -1, 1),
    "relus": lambda d: nn.relu(d.tied()) + nn.relu6(6 * d.tied()) + nn.leaky_relu(d.tied(), 0.3),
    "clip_norm": lambda d: tf.clip_by_norm(d.x(), 0.8, [1]),
    "cumsum": lambda d: tf.cumsum(d.x(), d.axis(), d.flag(), d.flag()) + tf.cumsum(d.x(), 1),
    "cumprod": lambda d: tf.math.cumprod(d.x() + 1.5, d.axis(), d.flag(), d.flag()),
    "matmul": lambda d: tf.matmul(d.x(d.b, d.b), d.variable(d.b, d.b), d.flag(), d.flag()),
    "batch_matmul": lambda d: tf.matmul(d.x(d.a, d.b, d.b), d.x(d.b, d.b), d.flag(), d.flag()),
    "batch_matmul_3": lambda d: raw.BatchMatMulV3(x=d.x(), y=d.x(), Tout=tf.float32, adj_y=True),
    "einsum": lambda d: tf.einsum("abc,...c->ba...", d.x(), d.x(2, d.c)),
    "tensordot": lambda d: tf.tensordot(d.x(), d.x(d.b, 3), [[1], [0]]),
    "cross": lambda d: linalg.cross(d.x(d.a, 3), d.x(d.a, 3)),
    "inverse": lambda d: linalg.inv(d.square(), d.flag()),
    "determinant": lambda d: linalg.det(d.square()) / 50 + linalg.slogdet(d.square())[1],
    "solve": lambda d: linalg.solve(d.square(), d.x(), d.flag()),
    "triangular": lambda d: linalg.triangular_solve(d.square(), d.x(), d.flag(), d.flag()),
    "cholesky": lambda d: linalg.cholesky(positive_definite(d)),
    "diagonals": lambda d: linalg.set_diag(linalg.diag(d.x()) + 1, linalg.diag_part(d.x(d.a, d.b, d.c, d.c))),
    "tensor_diag": lambda d: linalg.tensor_diag(linalg.tensor_diag_part(d.x(d.a, d.a))),
    "band": lambda d: linalg.band_part(d.x(), d.pick(-1, 0, 1), d.pick(0, 1)),
    "unchanged": lambda d: tf.ensure_shape(tf.debugging.check_numerics(d.x(), ""), [None] * 3),
    "identity_n": lambda d: tf.identity_n([d.x(), d.x()])[1],
    "stopped": lambda d: tf.stop_gradient(x := d.x()) * x,
    "filled": lambda d: tf.fill([2, 3], d.x()[0, 0, 0]) + raw.OnesLike(x=d.x(3)) + raw.ZerosLike(x=d.x(2, 1)),
    "range": lambda d: d.x(4) * tf.range(1.0, 8.0, 2.0),
    "broadcast": lambda d: tf.broadcast_to(d.x(d.b, 1), [d.a, d.b, d.c]),
    "reshape": lambda d: tf.reshape(d.x(), d.pick([-1], [d.c, -1], [-1, d.b, 1])),
    "squeeze": lambda d: tf.squeeze(tf.expand_dims(d.x(), axis := d.axis()), d.pick(None, [axis])),
    "transpose": lambda d: tf.transpose(d.x(), d.random.permutation(3)),
    "concat": lambda d: tf.concat([d.x(), d.variable()], d.axis()),
    "stack": lambda d: tf.unstack(tf.stack([d.x(), d.x()], d.axis()), axis=d.axis())[1],
    "split": lambda d: tf.split(d.x(4, 6), 2, d.pick(0, -1))[1],
    "split_sizes": lambda d: tf.split(d.x(d.a, 6), [1, -1, 2], 1)[d.pick(0, 1, 2)],
    "slice": lambda d: tf.slice(d.x(), [1, 0, 1], [-1, 1, d.c - 1]),
    "subscript": lambda d: d.x()[d.pick(np.s_[1:, None, -1], np.s_[..., ::-1], np.s_[0, :-1, ::2], np.s_[-1:0:-1])],
    "tile": lambda d: tf.tile(d.x(), d.ids(2, 3) + 1),
    "repeat": lambda d: tf.repeat(d.x(), 2, d.axis()),
    "roll": lambda d: tf.roll(d.x(), d.pick(1, -2), d.axis()),
    "pad": lambda d: tf.pad(tf.pad(d.x(), d.ids(3, 3, 2)), d.ids(2, 3, 2), constant_values=1.5),
    "mirror": lambda d: tf.pad(d.x(), d.ids(2, 3, 2), d.pick("REFLECT", "SYMMETRIC")),
    "where": lambda d: tf.where(d.other() > 0, d.x(), 0.5) + raw.Select(condition=d.x(d.a) > 0, x=d.x(), y=d.x()),
    "gather": lambda d: tf.gather(d.x(), d.ids(2, 3, 2), axis=d.axis()),
    "gather_batch": lambda d: tf.gather(d.x(), d.ids(2, d.a, 3), axis=d.pick(1, 2), batch_dims=1),
    "gather_nd": lambda d: tf.gather_nd(d.x(), d.ids(2, 4, d.pick(1, 2, 3))),
    "lookup": lambda d: nn.embedding_lookup(d.variable(), d.ids(2, 3)),
    "lookup_nd": lambda d: tf.gather_nd(d.variable(), d.ids(2, 3, 2)),
    "one_hot": lambda d: tf.one_hot(tf.argmax(d.x()), 5, *d.pick((), (0.9, 0.1)), axis=d.pick(0, -1)),
    "top_k": lambda d: tf.math.top_k(d.x(), 2).values,
    "sorted": lambda d: tf.sort(d.x(), d.axis(), d.pick("ASCENDING", "DESCENDING")),
    "ranks": lambda d: tf.math.invert_permutation(tf.argsort(d.x(7))),
    "scatter": lambda d: tf.scatter_nd(d.ids(3, d.a, 1), d.x(), [3, d.b, d.c]),
    "scatter_add": lambda d: tf.tensor_scatter_nd_add(d.x(), d.ids(2, 3, 2), d.x(3, d.c)),
    "scatter_update": lambda d: tf.tensor_scatter_nd_update(d.x(), [[1, 0], [0, 1]], d.x(2, d.c)),
    "segments": lambda d: tf.stack(
        [getattr(tf.math, f"segment_{kind}")(d.x(5, d.c), [0, 0, 1, 2, 2]) for kind in ("sum", "mean", "max")]
    ),
    "unsorted": lambda d: tf.math.unsorted_segment_sum(d.x(), d.ids(3, d.a, d.b), 4),
    "bias": lambda d: nn.bias_add(nn.bias_add(d.x(), d.x(d.c)), d.x(d.b), "NC..."),
    "moments": lambda d: nn.batch_normalization(x := d.x(), *nn.moments(x, [0, 1]), d.x(d.c), d.x(d.c), 1e-3),
    "fused": lambda d: tf.compat.v1.nn.fused_batch_norm(d.image(), d.x(2), d.x(2))[0],
    "sigmoid_loss": lambda d: nn.sigmoid_cross_entropy_with_logits(tf.abs(d.x()), 3 * d.x()),
    "softmax_loss": lambda d: raw.SoftmaxCrossEntropyWithLogits(
        features=3 * d.x(d.a, d.b), labels=d.random.random((d.a, d.b), "float32")
    )[0],
    "sparse_loss": lambda d: nn.sparse_softmax_cross_entropy_with_logits(d.ids(d.c, d.a, d.b), 3 * d.x()),
    "conv1d": lambda d: nn.conv1d(d.x(2, 7, d.c), d.x(3, d.c, 2), d.pick(1, 2), d.padding()),
    "conv2d": lambda d: nn.conv2d(d.image(), d.x(3, 2, 2, d.c), d.pick(1, 2), d.padding()),
    "conv_margins": lambda d: nn.conv2d(d.image(), d.x(2, 3, 2, d.c), 1, [[0, 0], [1, 2], [0, 1], [0, 0]]),
    "conv3d": lambda d: nn.conv3d(d.x(2, 4, 4, 5, 2), d.x(2, 3, 2, 2, 2), [1, 1, 2, 1, 1], d.padding()),
    "dilated": lambda d: nn.atrous_conv2d(d.image(), d.x(2, 3, 2, d.c), 2, d.padding()),
    "depthwise": lambda d: nn.depthwise_conv2d(d.image(), d.x(3, 3, 2, 2), [1, *[d.pick(1, 2)] * 2, 1], d.padding()),
    "transposed": lambda d: nn.conv2d_transpose(d.x(2, d.a, d.b, 3), d.x(3, 3, 2, 3), [2, 2 * d.a, 2 * d.b, 2], 2),
    "transposed3d": lambda d: nn.conv3d_transpose(d.x(1, 2, 2, 2, 1), d.x(3, 3, 3, 2, 1), [1, 5, 5, 5, 2], 2, "VALID"),
    "max_pool": lambda d: nn.max_pool2d(d.image(), d.pick(2, 3), d.pick(1, 2), d.padding()),
    "avg_pool": lambda d: nn.avg_pool2d(d.image(), d.pick(2, 3), d.pick(1, 2), d.padding()),
    "pool3d": lambda d: nn.avg_pool3d(nn.max_pool3d(d.x(1, 5, 4, 6, 2), 2, 1, d.padding()), 2, 2, d.padding()),
    "pixel_blocks": lambda d: nn.space_to_depth(nn.depth_to_space(d.image(16), 4), 2),
    "patches": lambda d: tf.image.extract_patches(d.image(), [1, 2, 3, 1], [1, 2, 1, 1], [1] * 4, d.padding()),
    "resized": lambda d: sum(tf.image.resize(d.image(), [5, 11], way) for way in ("bilinear", "nearest")),
    "bicubic": lambda d: tf.image.resize(d.image(), [5, 11], "bicubic"),
    "colours": lambda d: tf.stop_gradient(tf.image.hsv_to_rgb(tf.image.rgb_to_hsv(x := tf.abs(d.image(3))))) * x,
    "similarity": lambda d: tf.image.ssim(d.image() + 1, d.image() + 1, 2, filter_size=3),
}

variables = {name: [] for name in CASES}
optimizer = tf.keras.optimizers.SGD(0.001)


def step():
    with tf.GradientTape() as tape:
        terms = []
        for number, (name, case) in enumerate(CASES.items()):
            if not CHOSEN or name in CHOSEN:
                dice = Dice(number, variables[name])
                dice.name = name
                _result = tf.cast(case(dice), tf.float32)
                tf.print(f"of_{name}", _result, summarize=1)
                factors = dice.random.uniform(0.5, 1.5, 4000).astype("float32")
                terms.append(tf.reduce_sum(tf.reshape(_result, [-1]) * tf.constant(factors)[: tf.size(_result)]))
        loss = tf.add_n([tf.add_n(terms[start : start + 8]) for start in range(0, len(terms), 8)])
    weights = [variable for own in variables.values() for variable in own]
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))


ran = set()
op_callbacks.add_op_callback(lambda name, *others, **options: ran.add(tf.compat.as_str(name)))
(tf.function(step, autograph=False) if MODE == "graph" else step)()
print("operations:", *sorted(ran))
