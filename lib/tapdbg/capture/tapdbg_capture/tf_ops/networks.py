"""Activations, crossentropies, convolutions, pooling and images."""

from __future__ import annotations

from ..values import Refusal, literal
from .call import Call, Operand, Translation, formula


def channels_first(call: Call) -> bool:
    return bool(call["data_format"].startswith("NC"))


def spatial(call: Call, items: list[int]) -> list[int]:
    """Without the batch and the channels."""
    return list(items[2:] if channels_first(call) else items[1:-1])


def window_options(call: Call) -> str:
    padding = "same" if call["padding"] == "SAME" else "valid"
    options = f"strides={spatial(call, call['strides'])}, padding='{padding}'"
    if max(call.attributes.get("dilations", [1])) > 1:
        options += f", dilation_rate={spatial(call, call['dilations'])}"
    return options + ", data_format='channels_first'" * channels_first(call)


def convolution(function: str) -> Translation:
    def translate(call: Call, x: Operand, kernel: Operand) -> str:
        margins = call.attributes.get("explicit_paddings")
        padded = f"pad({x}, {literal(list(zip(margins[::2], margins[1::2])))})" if margins else x
        return f"{function}({padded}, {kernel}, {window_options(call)})"

    return translate


def transposed_convolution(call: Call, sizes: Operand, kernel: Operand, x: Operand) -> str:
    axes = zip(spatial(call, list(x.shape)), spatial(call, call["strides"]), kernel.shape)
    usual = [size * stride + (call["padding"] == "VALID") * max(width - stride, 0) for size, stride, width in axes]
    if call["padding"] == "EXPLICIT" or usual != spatial(call, list(call.shape)):
        raise Refusal("an output shape or padding other than Keras's")
    return f"conv_transpose({x}, {kernel}, {window_options(call)})"


def pooling(function: str) -> Translation:
    def translate(call: Call, x: Operand) -> str:
        window = spatial(call, call["ksize"])
        if call["padding"] == "EXPLICIT" or sum(call["ksize"]) != sum(window) + 2:
            raise Refusal("explicit padding, or a window over channels")
        return f"{function}({x}, {window}, {window_options(call)})"

    return translate


def space_to_batch(call: Call, x: Operand, blocks: Operand, paddings: Operand) -> str:
    """The first half of a dilated convolution."""
    count = blocks.shape[0]
    margins = [[0, 0], *paddings.known, *[[0, 0]] * (x.ndim - count - 1)]
    apart = [-1, *(n for pair in zip(call.shape[1:], blocks.known) for n in pair), *x.shape[count + 1 :]]
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, len(apart))]
    return f"reshape(transpose(reshape(pad({x}, {margins}), {apart}), {order}), {[-1, *call.shape[1:]]})"


def batch_to_space(call: Call, x: Operand, blocks: Operand, crops: Operand) -> str:
    count = blocks.shape[0]
    apart = [*blocks.known, -1, *x.shape[1:]]
    order = [count, *(n for axis in range(count) for n in (count + 1 + axis, axis)), *range(2 * count + 1, len(apart))]
    joined = [-1, *(size * factor for size, factor in zip(x.shape[1:], blocks.known)), *x.shape[count + 1 :]]
    kept = ", ".join(f"{first}:{first + size}" for (first, _), size in zip(crops.known, call.shape[1:]))
    return f"reshape(transpose(reshape({x}, {apart}), {order}), {joined})[:, {kept}]"


def bias_add(call: Call, x: Operand, bias: Operand) -> str:
    return f"{x} + {bias}[:{', None' * (x.ndim - 2)}]" if channels_first(call) else f"{x} + {bias}"


def softmax_crossentropy(call: Call, logits: Operand, labels: Operand) -> list[str | None]:
    """TensorFlow's gradient takes the labels to add up to 1, whether they do or not."""
    shifted = call.let(f"{logits} - stop_gradient(max({logits}, axis=-1, keepdims=true))")
    total = call.let(f"logsumexp({shifted}, axis=-1)")
    surplus = f"(sum({labels}, axis=-1) - 1) * stop_gradient({total})"
    return [f"{total} - sum({labels} * {shifted}, axis=-1) + {surplus}", None]


def sparse_softmax_crossentropy(call: Call, logits: Operand, labels: Operand) -> list[str | None]:
    return [f"-take_along_axis(log_softmax({logits}), {labels}[:, None], axis=-1)[:, 0]", None]


def resize(interpolation: str) -> Translation:
    def translate(call: Call, images: Operand, size: Operand) -> str:
        if not call["half_pixel_centers"]:
            raise Refusal("the pixel centers of TensorFlow 1")
        return f"resize({images}, {size.known}, '{interpolation}')"

    return translate


def blocks_of_pixels(function: str) -> Translation:
    def translate(call: Call, x: Operand) -> str:
        layout = ", 'channels_first'" * channels_first(call)
        return f"{function}({x}, {call['block_size']}{layout})"

    return translate


def extract_patches(call: Call, images: Operand) -> str:
    size, strides, rates = (list(call[key][1:3]) for key in ("ksizes", "strides", "rates"))
    return f"extract_patches({images}, {size}, {strides}, {rates}, '{call['padding'].lower()}')"


def fused_batch_norm(call: Call, x: Operand, *parameters: Operand) -> list[str | None]:
    if channels_first(call) or call["exponential_avg_factor"] != 1:
        raise Refusal("channels first, or moving statistics")
    scale, offset, mean, variance = map(str, parameters)
    unbiased = variance
    if call["is_training"]:
        axes = list(range(x.ndim - 1))
        mean, variance = (str(call.let(f"{moment}({x}, axis={axes})")) for moment in ("mean", "var"))
        unbiased = f"{variance} / maximum(1 - {x.shape[-1]} / size({x}), 0.5)"
    normalized = f"({x} - {mean}) * rsqrt({variance} + {call['epsilon']}) * {scale} + {offset}"
    return [normalized, f"stop_gradient({mean})", f"stop_gradient({unbiased})", None, None, None]


TABLE: dict[str, Translation] = {
    **{name: formula(name.lower() + "({})") for name in ("Elu", "Relu", "Relu6", "Selu", "Sigmoid", "Softmax")},
    "AvgPool": pooling("average_pool"),
    "AvgPool3D": pooling("average_pool"),
    "BatchToSpaceND": batch_to_space,
    "BiasAdd": bias_add,
    "Conv2D": convolution("conv"),
    "Conv2DBackpropInput": transposed_convolution,
    "Conv3D": convolution("conv"),
    "Conv3DBackpropInputV2": transposed_convolution,
    "DepthToSpace": blocks_of_pixels("depth_to_space"),
    "DepthwiseConv2dNative": convolution("depthwise_conv"),
    "ExtractImagePatches": extract_patches,
    "FusedBatchNormV3": fused_batch_norm,
    "HSVToRGB": formula("hsv_to_rgb({})"),
    "LeakyRelu": formula("leaky_relu({}, {alpha})"),
    "LogSoftmax": formula("log_softmax({})"),
    "MaxPool": pooling("max_pool"),
    "MaxPool3D": pooling("max_pool"),
    "RGBToHSV": formula("rgb_to_hsv({})"),
    "ResizeBicubic": resize("bicubic"),
    "ResizeBilinear": resize("bilinear"),
    "ResizeNearestNeighbor": resize("nearest"),
    "SoftmaxCrossEntropyWithLogits": softmax_crossentropy,
    "Softplus": formula("softplus({})"),
    "Softsign": formula("softsign({})"),
    "SpaceToBatchND": space_to_batch,
    "SpaceToDepth": blocks_of_pixels("space_to_depth"),
    "SparseSoftmaxCrossEntropyWithLogits": sparse_softmax_crossentropy,
}
