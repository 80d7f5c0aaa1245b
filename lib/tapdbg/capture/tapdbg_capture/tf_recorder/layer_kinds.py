"""Which calls of Keras's layers are built-in layers of tapdbg. All others are followed operation by operation."""

from __future__ import annotations

import inspect
import re
from typing import Any

from .registry import own_name

_WINDOW = "kernel_size strides padding dilation_rate data_format activation use_bias"
_AFFINE = "axis epsilon center scale"
_RECURRENT = "units activation use_bias return_sequences return_state go_backwards zero_output_for_mask"
_OPTIONS = {  # A # stands for 1, 2 and 3.
    "Dense": "units activation use_bias",
    "EinsumDense": "equation output_shape activation bias_axes",
    "Embedding": "input_dim output_dim",
    "Activation": "activation",
    "PReLU": "shared_axes",
    "Conv#D": f"filters groups {_WINDOW}",
    "Conv#DTranspose": f"filters output_padding {_WINDOW}",
    "DepthwiseConv#D": f"depth_multiplier {_WINDOW}",
    "SeparableConv#D": f"filters depth_multiplier {_WINDOW}",
    "MaxPooling#D": "pool_size strides padding data_format",
    "AveragePooling#D": "pool_size strides padding data_format",
    "GlobalMaxPooling#D": "keepdims data_format",
    "GlobalAveragePooling#D": "keepdims data_format",
    "UpSampling#D": "size interpolation data_format",
    "ZeroPadding#D": "padding data_format",
    "Cropping#D": "cropping data_format",
    "Flatten": "data_format",
    "Reshape": "target_shape",
    "Permute": "dims",
    "RepeatVector": "n",
    "BatchNormalization": f"momentum {_AFFINE}",
    "LayerNormalization": _AFFINE,
    "GroupNormalization": f"groups {_AFFINE}",
    "SimpleRNN": _RECURRENT,
    "LSTM": f"recurrent_activation {_RECURRENT}",
    "GRU": f"recurrent_activation reset_after {_RECURRENT}",
    "Bidirectional": "merge_mode",
    "MultiHeadAttention": "num_heads key_dim value_dim use_bias output_shape attention_axes",
    "Concatenate": "axis",
    **dict.fromkeys(("Add", "Subtract", "Multiply", "Average"), ""),
}
RECURRENT = ("simple_rnn", "lstm", "gru", "bidirectional")

# A layer that has any of these draws, keeps a state, or computes something else.
_OBSTACLES = "dropout recurrent_dropout stateful time_major renorm virtual_batch_size adjustment rms_scaling lora_rank"
_OBSTACLES += " quantization_config use_gate sliding_window"
_ACTIVATIONS = "linear relu relu6 leaky_relu elu selu gelu silu swish mish sigmoid tanh softplus softsign exponential"
_ACTIVATIONS += " softmax log_softmax"


def _plain(item: Any) -> Any:
    return [_plain(x) for x in item] if isinstance(item, (list, tuple)) else item


def statement_of(layer: Any) -> dict[str, Any] | None:
    """Its type and those options that are not the default."""
    kind = type(layer).__name__
    options = _OPTIONS.get(re.sub("[123]", "#", kind))
    if options is None or not type(layer).__module__.startswith(("keras.", "tf_keras.")):
        return None
    try:
        config = layer.get_config()
    except (NotImplementedError, TypeError, ValueError):  # It holds something of the user's own.
        return None
    if any(config.get(key) for key in _OBSTACLES.split()):
        return None
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=D)(?=T)", "_", kind.replace("PReLU", "Prelu"))
    statement = {"type": words.lower()}
    parameters = inspect.signature(type(layer).__init__).parameters
    for key in filter(config.__contains__, options.split()):
        item = _plain(config[key])
        usual = _plain(parameters[key].default) if key in parameters else False
        if key.endswith("activation") and item not in _ACTIVATIONS.split():
            return None
        item = item[0] if key == "axis" and isinstance(item, list) and len(item) == 1 else item
        is_usual = item in (usual, None, "channels_last") or usual is None and item == "linear"
        if not is_usual and not (usual == 1 and isinstance(item, list) and set(item) == {1}):
            statement[key] = item
    if kind == "BatchNormalization" and isinstance(statement.get("axis"), list):
        return None
    return _with_directions(layer, statement) if kind == "Bidirectional" else statement


def _with_directions(layer: Any, statement: dict[str, Any]) -> dict[str, Any] | None:
    forward, backward = statement_of(layer.forward_layer), statement_of(layer.backward_layer)
    if forward is None or backward is None or layer.merge_mode is None or layer.return_state:
        return None
    for direction in (forward, backward):
        direction.pop("zero_output_for_mask", None)  # The wrapper sets it.
    is_turned = backward == {**forward, "go_backwards": True}
    return {**statement, "layer": forward, **({} if is_turned else {"backward_layer": backward})}


def weights_of(layer: Any, kind: str) -> dict[str, Any]:
    """By tapdbg's names."""
    if kind == "bidirectional":
        parts = {"forward.": layer.forward_layer, "backward.": layer.backward_layer}
    elif kind == "multi_head_attention":
        parts = {f"{name}.": getattr(layer, f"_{name}_dense") for name in ("query", "key", "value")}
        parts["attention_output."] = layer._output_dense
    else:
        parts = {"": layer}
    weights = {prefix + own_name(weight): weight for prefix, part in parts.items() for weight in part.weights}
    return {name.removeprefix("depthwise_"): x for name, x in weights.items()} if kind.startswith("depth") else weights
