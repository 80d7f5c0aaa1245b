"""Layers and functions of images that are compared with Keras. It needs only NumPy.

generate_images.py gives the same words to Keras.
"""

import numpy as np
from cases import label, of, random_for

SAMPLES = 2
LOSS = "sum(sin(y_pred + 1))"
SPACE = {1: (9,), 2: (7, 6), 3: (4, 5, 3)}
FIRST = {"data_format": "channels_first"}
LAYERS = {}


def values(*shape):
    """They lie far enough apart that a small change moves no maximum."""
    count = int(np.prod(shape))
    return (random_for(str(shape)).permutation(count).reshape(shape) * 2 / count - 1).astype("float32")


def digest(tensor):
    """The shape, a few elements, and a sum that tells all elements apart."""
    flat = np.asarray(tensor, float).ravel()
    signs = random_for("digest").choice([-1, 1], flat.size)
    return [list(np.shape(tensor)), [*flat[:: flat.size // 12 + 1], flat @ signs / np.sqrt(flat.size)]]


def layer(kind, rank=2, shape=None, ties=False, **options):
    entry = of(kind.replace("#", str(rank)), **options)
    shape = shape or ((4, *SPACE[rank]) if options.get("data_format") else (*SPACE[rank], 4))
    x = values(SAMPLES, *shape)
    LAYERS[label(entry, shape, *["ties"] * ties)] = {"layer": entry, "x": np.sign(x) if ties else x}


for rank in (1, 2, 3):
    uneven = [3, 2, 1][:rank]
    for padding in ("valid", "same"):
        window = {"kernel_size": uneven, "padding": padding}
        layer("conv#d", rank, filters=3, activation="tanh", **window)
        layer("conv#d", rank, filters=3, strides=[2, 3, 1][:rank], use_bias=False, **window)
        layer("conv#d", rank, filters=3, kernel_size=2, dilation_rate=2, padding=padding)
        layer("conv#d_transpose", rank, filters=3, strides=2, **window)
        for kind in ("max_pooling#d", "average_pooling#d"):
            layer(kind, rank, pool_size=2, padding=padding)
            layer(kind, rank, pool_size=3, strides=[2, 1, 1][:rank], padding=padding)
        if rank < 3:
            layer("depthwise_conv#d", rank, strides=2, **window)
            layer("depthwise_conv#d", rank, depth_multiplier=3, dilation_rate=2, **window)
            layer("separable_conv#d", rank, filters=3, depth_multiplier=2, strides=2, **window)
    for kind in ("global_max_pooling#d", "global_average_pooling#d"):
        layer(kind, rank)
        layer(kind, rank, keepdims=True, **FIRST)
    for kind in ("adaptive_max_pooling#d", "adaptive_average_pooling#d"):
        layer(kind, rank, output_size=[3, 4, 2][:rank])
    for kind in ("zero_padding#d", "cropping#d", "up_sampling#d"):
        layer(kind, rank)

layer("conv1d", 1, filters=3, kernel_size=3, padding="causal", dilation_rate=2)
layer("conv1d", 1, filters=3, kernel_size=4, padding="causal", strides=2, **FIRST)
layer("conv2d", filters=6, kernel_size=3, groups=2, padding="same")
layer("conv2d", filters=8, kernel_size=3, groups=4, strides=2)
layer("conv2d", filters=3, kernel_size=9, padding="same")
layer("conv2d", filters=3, kernel_size=3, activation="softmax", **FIRST)
layer("conv2d_transpose", filters=3, kernel_size=4, strides=3, padding="same", **FIRST)
layer("conv2d_transpose", filters=3, kernel_size=3, strides=2, output_padding=[1, 0])
layer("conv2d_transpose", filters=3, kernel_size=[3, 5], strides=3, output_padding=[1, 2], padding="same")
layer("conv2d_transpose", filters=3, kernel_size=4, strides=2, output_padding=1, padding="same")
layer("conv2d_transpose", filters=3, kernel_size=3, dilation_rate=2, padding="same")
layer("depthwise_conv2d", kernel_size=3, depth_multiplier=2, **FIRST)
layer("separable_conv2d", filters=3, kernel_size=3, padding="same", **FIRST)
layer("max_pooling2d", ties=True)
layer("max_pooling2d", pool_size=3, strides=1, padding="same", ties=True)
layer("global_max_pooling2d", ties=True)
layer("max_pooling2d", **FIRST)
layer("average_pooling2d", pool_size=3, strides=2, padding="same", **FIRST)
layer("zero_padding1d", 1, padding=[2, 0])
layer("zero_padding2d", padding=[[2, 0], [1, 3]], **FIRST)
layer("cropping1d", 1, cropping=[0, 3])
layer("cropping2d", cropping=[2, 1])
layer("cropping2d", cropping=[[2, 0], [1, 3]], **FIRST)
layer("up_sampling2d", size=[3, 2], **FIRST)
layer("flatten", **FIRST)
layer("permute", dims=[3, 1, 2])
layer("repeat_vector", shape=(5,), n=3)
layer("rescaling", scale=0.25, offset=-1)
layer("rescaling", scale=[1, 2, 3, 4], offset=[0.5, 0, 1, 2])
layer("center_crop", height=4, width=3)
layer("center_crop", height=9, width=4, **FIRST)
for interpolation in ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5"):
    layer("up_sampling2d", size=[2, 3], interpolation=interpolation)
    for antialias in (False, True):
        layer("resizing", height=3, width=11, interpolation=interpolation, antialias=antialias)
layer("resizing", height=4, width=8, crop_to_aspect_ratio=True)
layer("resizing", height=4, width=8, pad_to_aspect_ratio=True, fill_value=2, **FIRST)

VARIABLES = {
    "line": values(2, 6, 2),
    "image": values(1, 5, 4, 2),
    "volume": values(1, 3, 3, 4, 2),
    "k1": values(3, 2, 2),
    "k2": values(2, 3, 2, 2),
    "k3": values(2, 1, 2, 2, 3),
    "point": values(1, 1, 4, 3),
    "columns": values(1, 8, 12),
}
EXPRESSIONS = [
    "conv(line, k1, 2, 'same')",
    "conv(image, k2, padding='same', dilation_rate=(2, 1))",
    "conv(volume, k3, strides=(1, 2, 1))",
    "conv(image, k2[:, :, :1])",
    "conv(transpose(image, (0, 3, 1, 2)), k2, data_format='channels_first')",
    "conv_transpose(image, k2, (2, 3), 'same')",
    "conv_transpose(line, k1, 2, output_padding=1)",
    "depthwise_conv(image, k2, 2, 'same')",
    "separable_conv(image, k2, point)",
    "max_pool(image, 2)",
    "max_pool(image, (3, 2), 1, 'same')",
    "max_pool(volume, 2, padding='same')",
    "average_pool(image, 3, 2, 'same')",
    "adaptive_max_pool(image, (3, 2))",
    "adaptive_average_pool(line, 4)",
    "resize(image, (7, 3))",
    "resize(image[0], (3, 9), 'nearest')",
    "resize(image, (3, 6), interpolation='area')",
    "extract_patches(image, 2)",
    "extract_patches(image[0], (3, 2), strides=1, padding='same')",
    "extract_patches(volume, (2, 2, 2), 1)",
    "unfold(image, (2, 1), padding=1, stride=2)",
    "fold(columns, (4, 5), 2)",
]


def operands(expression):
    return [name for name in compile(expression, "", "eval").co_names if name in VARIABLES]
