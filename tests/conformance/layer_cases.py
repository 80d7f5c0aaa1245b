"""Models of sequence, attention and merge layers that are compared with Keras. It needs only NumPy.

Each trains for two steps on a loss that tells the outputs apart. generate_layers.py gives the same words to Keras.
"""

from cases import dense, label, of, random_for

BATCH_SIZE, STEPS, LEARNING_RATE = 3, 2, 0.5
LOSS = "mean(sin(2 * y_pred + 1))"
MODELS = {}


def inputs(kind, *shape):
    """Tokens are 0, and padded steps all 0, at the start, in the middle or at the end of a sequence."""
    random, shape = random_for(f"{kind}{shape}"), (BATCH_SIZE * STEPS, *shape)
    values = random.randint(1, 5, shape) if kind == "tokens" else random.randn(*shape)
    if kind != "inputs":
        for row, padding in enumerate([slice(0, 1), slice(1, 2), slice(-2, None), slice(0, 0), slice(0, 2), -1]):
            values[row, padding] = 0
    return values.astype("float32")


def case(name, *layers, x=("inputs", 4, 2), also=()):
    """`also` names values to compare besides the output, its mask and the weights' gradients."""
    assert name not in MODELS, name
    MODELS[name] = {"model": list(layers), "x": x, "also": list(also)}


# What comes before a layer. It has weights, so that the gradient of the layer's input is compared too.
FIRST = dense(3, "tanh", name="first")
TOKENS = of("embedding", input_dim=5, output_dim=3, mask_zero=True, name="first")
PLAIN, MASKED = ((FIRST,), ("inputs", 4, 2)), ((TOKENS,), ("tokens", 4))


def both_ways(*layers, name=None, also=(), ways=(PLAIN, MASKED)):
    for before, x in ways:
        case(f"{name or label(*layers)},{x[0]}", *before, *layers, x=x, also=also)


# Recurrence.
for kind in ("simple_rnn", "lstm", "gru"):
    states = ["layer2.state_h", "layer2.state_c"][: 2 if kind == "lstm" else 1]
    for options in [
        {},
        {"return_sequences": True},
        {"return_sequences": True, "go_backwards": True},
        {"stateful": True},
        {"use_bias": False, "activation": "softsign", "recurrent_regularizer": "l2"},
    ]:
        both_ways(of(kind, units=2, **options))
    penalty = {} if kind == "simple_rnn" else {"activity_regularizer": "l2"}  # Keras's SimpleRNN forgets its own.
    both_ways(of(kind, units=2, return_state=True, **penalty), also=states)
    encoder = of(kind, units=2, return_state=True)
    decoder = of(kind, units=2, return_sequences=True, input="first", initial_state=states)
    both_ways(encoder, decoder, name=f"{kind},initial_state")
both_ways(of("lstm", units=2, recurrent_activation="softsign", return_sequences=True, zero_output_for_mask=True))
both_ways(of("gru", units=2, reset_after=False, return_sequences=True))
case("masking", of("masking"), FIRST, of("lstm", units=2, return_sequences=True), x=("padded", 4, 2))

GRU, LSTM = of("gru", units=2), of("lstm", units=2, return_sequences=True)
for mode in ("concat", "sum", "mul", "ave"):
    both_ways(of("bidirectional", layer=LSTM, merge_mode=mode), ways=[MASKED])
both_ways(of("bidirectional", layer=GRU))
both_ways(of("bidirectional", layer=GRU | {"stateful": True}))
both_ways(of("bidirectional", layer=LSTM, merge_mode=None), of("subtract", input=["layer2", "layer2.backward"]))
both_ways(of("bidirectional", layer=LSTM, backward_layer=LSTM | {"type": "gru", "units": 3, "go_backwards": True}))
STATES = [f"layer2.{way}.state_{state}" for way in ("forward", "backward") for state in "hc"]
both_ways(
    of("bidirectional", layer=LSTM | {"return_state": True}),
    of("bidirectional", layer=LSTM, input="first", initial_state=STATES),
    name="bidirectional,initial_state",
    also=STATES,
)

# Wrappers, and layers that are used again.
both_ways(of("time_distributed", layer=dense(2, "tanh")))
# A time step may have only two samples, which are alike: a small epsilon would magnify their rounding errors.
PER_STEP = of("batch_normalization", momentum=0.5, epsilon=0.1)
both_ways(of("time_distributed", layer=PER_STEP), also=["layer2.moving_variance"])
case("time_distributed,gru", FIRST, of("time_distributed", layer=GRU), x=("inputs", 2, 3, 2))
INNER = of("model", name="inner", layers=[dense(2, "tanh", kernel_regularizer="l2"), dense(3, name="last")])
both_ways(of("time_distributed", layer=INNER), name="time_distributed,model", ways=[PLAIN])
both_ways(INNER, of("shared", layer="inner"), name="shared,model")
both_ways(dense(3, "tanh", name="twice", activity_regularizer="l2"), of("shared", layer="twice"), name="shared,dense")
both_ways(
    of("batch_normalization", name="twice", momentum=0.5),
    dense(3, "tanh"),
    of("shared", layer="twice"),
    name="shared,batch_normalization",
    also=["twice.moving_mean", "twice.moving_variance"],
)
both_ways(INNER | {"trainable": False}, dense(2), name="frozen,model", ways=[PLAIN])

# Merges: of two masks that differ, of a mask and none, and of no masks.
OTHER = [of("lambda", expr="x[:, ::-1]"), TOKENS | {"name": "other"}]
for kind in ("add", "subtract", "multiply", "average", "maximum", "minimum", "concatenate"):
    both_ways(*OTHER, of(kind, input=["first", "other"]), name=f"{kind},two masks", ways=[MASKED])
    both_ways(of("lambda", expr="sin(first * 3)"), of(kind, input=["first", "layer2"]), name=kind)
for kind in ("add", "multiply", "average", "maximum"):
    both_ways(GRU | {"units": 3}, of(kind, input=["first", "layer2", "first"]), name=f"{kind},ranks", ways=[PLAIN])
both_ways(*OTHER, of("concatenate", axis=1, input=["first", "other"]), name="concatenate,time", ways=[MASKED])
for axes in (1, -1, [1, 1]):
    both_ways(dense(3), of("dot", axes=axes, normalize=axes == -1, input=["first", "layer2"]), ways=[PLAIN])
both_ways(GRU | {"units": 4}, of("dot", axes=[1, -1], input=["first", "layer2"]), ways=[PLAIN])
case("dot,vectors", FIRST, dense(3), of("dot", axes=1, input=["first", "layer2"]), x=("inputs", 2))

# Attention.
HEADS = of("multi_head_attention", num_heads=2, key_dim=2)
SCORES = {"return_attention_scores": True}
for options in [
    {},
    {"use_causal_mask": True},
    {"value_dim": 3, "output_shape": [2, 2], "use_bias": False},
    {"sliding_window": 2, "use_gate": True, "activity_regularizer": "l2"},
    {"attention_mask": "first[:, :, :1] > transpose(first[:, :, 1:2], [0, 2, 1])"},
]:
    both_ways(HEADS | options)
both_ways(HEADS | SCORES, also=["layer2.scores"])
SHORTER = [of("lambda", expr="x[:, 1:]"), TOKENS | {"name": "other"}, dense(3, "tanh", name="keys")]
for layer in (HEADS, of("attention"), of("additive_attention")):
    across = layer | SCORES | {"input": ["first", "other", "keys"], "name": "across"}
    both_ways(*SHORTER, across, name=f"{layer['type']},across", also=["across.scores"], ways=[MASKED])
for axes in (None, [1], [-2]):
    layer = HEADS | SCORES | {"attention_axes": axes}
    case(label(layer), FIRST, layer, x=("inputs", 2, 3, 2), also=["layer2.scores"])
both_ways(of("group_query_attention", head_dim=2, num_query_heads=4, num_key_value_heads=2, use_causal_mask=True))
for options in [{}, {"use_scale": True, "use_causal_mask": True}, {"score_mode": "concat", "use_scale": True}]:
    both_ways(of("attention", **options))
for options in [{"use_causal_mask": True}, {"use_scale": False}]:
    both_ways(of("additive_attention", **options))

for equation, shape, bias in [
    ("abc,cd->abd", [None, 2], "d"),
    ("abc,cde->abde", [4, 2, 3], "bd"),
    ("abc,dc->abd", [4, 2], None),
    ("...c,cd->...d", 2, "d"),
    ("ab...,bc->ac...", 2, "c"),
    ("abc,c->abc", [None, 3], None),
    ("abc,bcd->ad", 2, "d"),
]:
    both_ways(
        of("einsum_dense", equation=equation, output_shape=shape, bias_axes=bias, activation="tanh"), ways=[PLAIN]
    )

# Which layers pass a mask on, and what they make of it.
for layer in [
    of("batch_normalization"),
    of("layer_normalization"),
    of("group_normalization", groups=1),
    of("rms_normalization"),
    of("unit_normalization"),
    of("unit_normalization", axis=[1, 2]),
    of("activation", activation="softmax"),
    of("prelu"),
    of("identity"),
    of("flatten"),
    of("einsum_dense", equation="abc,cd->abd", output_shape=[4, 2]),
    *(of(kind, rate=0) for kind in ("dropout", "spatial_dropout1d", "alpha_dropout", "gaussian_dropout")),
    of("gaussian_noise", stddev=0),
]:
    both_ways(layer, ways=[MASKED])
both_ways(dense(1), of("lambda", expr="input[:, :, 0]"), of("softmax", mask="x != 0"), name="softmax", ways=[MASKED])
for options in [{"groups": 2}, {"groups": -1, "center": False}, {"groups": 2, "axis": 1}]:
    case(label("group_normalization", options), dense(4), of("group_normalization", **options), x=("inputs", 4, 2, 2))
both_ways(of("rms_normalization", axis=[1, 2], epsilon=0.1), ways=[PLAIN])
