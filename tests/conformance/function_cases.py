"""Calls with the prefixes ops., tf. and K., which are Python as well as tapdbg. generate_functions.py runs them."""

import numpy as np

_random = np.random.RandomState(4)
REAL = {
    "a": _random.randn(2, 3),
    "b": _random.randn(2, 3),
    "v": _random.randn(3),
    "p": _random.uniform(0.1, 0.9, (2, 3)),
    "t": _random.randn(2, 4, 3),
    "m": _random.randn(3, 3),
    "wave": _random.randn(2, 12),
    "heads": _random.randn(1, 3, 2, 2),
    "image": _random.rand(1, 4, 4, 3),
    "corners": np.array([[0, 0], [0, 3], [3, 0], [3, 3]]),
    "moved_corners": np.array([[0.3, 0], [0, 2], [3, 1], [4, 3]]),
}
WHOLE = {"ids": [2, 0], "groups": [1, 0, 1], "pairs": [[1, 2], [0, 0], [1, 2]], "words": [[1, 1], [2, 0]]}
VARIABLES = {name: value.astype("float32") for name, value in REAL.items()}
VARIABLES |= {name: np.array(value, "int32") for name, value in WHOLE.items()}


def listed(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


def each(template, names):
    return [template.format(name) for name in names.split()]


# Compared with their gradients too.
SMOOTH = listed("""
ops.erf(a); ops.erfc(a); ops.erfinv(p); ops.rsqrt(p); ops.gelu(a); ops.gelu(a, False); ops.glu(t, 1)
ops.sparsemax(a / 2); ops.softmax(a, None); ops.log_softmax(a, None); ops.divide_no_nan(a, ops.floor(b))
ops.trapezoid(a, v); ops.cdist(a, m); ops.trapezoid(a, dx=0.5, axis=0); ops.top_k(t, 2)[0]; ops.moments(t, [0, 2])[1]
ops.unstack(t, axis=1)[2]; ops.segment_sum(m, groups, 3); ops.segment_max(m, groups, 2); ops.segment_min(m, groups, 2)
ops.scatter(pairs, v, (2, 3)); ops.scatter_update(a, pairs[:2], v[:2]); ops.scatter_update(a, pairs, v, 'add')
ops.scatter_update(m, ids[:, None], a); ops.slice(t, [0, 1, 1], [2, 2, 1]); ops.slice(m, ids, [1, 2])
ops.get_item(a, 1); ops.psnr(a, b, 2.0); ops.rearrange(t, 'b (h p) c -> b h (c p)', p=2); ops.normalize(a)
ops.normalize(a, 0, 1); ops.batch_normalization(t, a[:, 0], p[:, 0], 0, b[:, 0], b[:, 1])
ops.layer_normalization(t, v, v * v); ops.rms_normalization(t, v); ops.binary_crossentropy(p[::-1], p)
ops.binary_crossentropy(p, a, True); ops.categorical_crossentropy(ops.one_hot(ids, 3), p)
ops.sparse_categorical_crossentropy(ids, a, True); ops.ctc_loss(words, t, 2 - ops.arange(2), 4 - ops.arange(2))
ops.dot_product_attention(heads, heads[:, ::-1], heads)
ops.dot_product_attention(heads, heads, 2 * heads, m, m > -1, 0.3, True); ops.logdet(a @ ops.transpose(a))
ops.cholesky(a @ ops.transpose(a), True); ops.cholesky_inverse(ops.tril(m)); ops.solve_triangular(m, v); ops.eigh(m)[0]
ops.extract_sequences(wave, 5, 3); ops.fft((a, b))[1]; ops.fft2((a, b))[0]; ops.ifft2((a, b))[1]; ops.rfft(wave)[1]
ops.rfft(a, 5)[0]; ops.irfft((a, b)); ops.stft(wave, 4, 3, 6)[0]; ops.stft(wave, 5, 2, 8, 'hamming', False)[1]
ops.istft((t, t * t), 4, 2, 4); ops.istft((t, t * t), 3, 1, 4, 5, 'hamming', False)
ops.image.rgb_to_grayscale(image); ops.image.gaussian_blur(image, (3, 3), (1.0, 2.0))
ops.image.pad_images(image, 1, 0, target_height=6, right_padding=1); ops.image.sobel_edges(image)
ops.image.crop_images(image[0], 1, 2, target_height=2, target_width=1); ops.image.ssim(image, image * image, 1.0, 3)
ops.image.rgb_to_grayscale(ops.transpose(image, (0, 3, 1, 2)), 'channels_first'); ops.space_to_depth(image, 2)
ops.depth_to_space(ops.reshape(image, (1, 2, 3, 8)), 2); ops.image.map_coordinates(m, 2 * a, 1, 'constant', 0.5)
ops.image.map_coordinates(m, 5 * p, 1, 'reflect'); ops.image.map_coordinates(m, 3 * a, 1, 'wrap')
tf.math.squared_difference(a, v); tf.math.xlogy(a, p); tf.math.xlog1py(a, p); tf.math.xdivy(a, p); tf.add_n([a, b])
tf.math.multiply_no_nan(a, v); tf.math.reciprocal_no_nan(a)
tf.clip_by_value(a, clip_value_min=-0.5, clip_value_max=0.5); tf.clip_by_norm(a, 1.0, [1])
tf.where(a > 0, a, b, name='choice'); tf.cumsum(a); tf.cumsum(a, 1, True, True)
tf.math.cumprod(a, 1, True); tf.sort(a, direction='DESCENDING'); tf.math.top_k(a, 2).values; tf.norm(a); tf.norm(a, 1)
tf.norm(a, axis=1); tf.math.l2_normalize(a); tf.nn.l2_loss(a); tf.reshape(a, [tf.shape(a)[1], -1]); tf.concat([a, b], 1)
tf.transpose(t, perm=[1, 0, 2]); tf.split(t, [1, -1, 2], 1)[1]; tf.split(t, 2)[1]; tf.gather(m, ids)
tf.gather_nd(a, pairs); tf.gather(a, ids, axis=1); tf.gather(a, ids, batch_dims=1)
tf.gather(t, words, axis=2, batch_dims=1); tf.reverse(a, [1])
tf.pad(a, [[0, 1], [2, 0]], 'REFLECT'); tf.slice(t, [1, 0, 1], [-1, 2, -1]); tf.roll(a, 1, 1); tf.tile(a, [1, 2])
tf.repeat(a, 2); tf.squeeze(a[:, tf.newaxis]); tf.expand_dims(a, -1); tf.stack([a, b], 1)
tf.matmul(a, b, transpose_b=True); tf.linalg.matvec(a, v); tf.tensordot(a, m, 1); tf.einsum('ij,kj->ik', a, m)
tf.linalg.diag(a); tf.linalg.diag_part(t); tf.linalg.trace(t); tf.linalg.band_part(m, 1, 0); tf.linalg.solve(m, m * m)
tf.linalg.triangular_solve(m, m * m); tf.linalg.svd(a)[0]; tf.linalg.matrix_transpose(t); tf.nn.leaky_relu(a, alpha=0.1)
tf.nn.softmax(a); tf.nn.gelu(a); tf.nn.log_softmax(a, 0); tf.nn.bias_add(a, v); tf.nn.embedding_lookup(m, ids)
tf.image.psnr(image, image * image, 1.0); tf.nn.sigmoid_cross_entropy_with_logits(labels=p, logits=a)
tf.nn.weighted_cross_entropy_with_logits(p, a, 3.0)
tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(ids, 3), tf.nn.softmax(a)); tf.image.total_variation(image)
tf.nn.sparse_softmax_cross_entropy_with_logits(ids, a); tf.image.ssim(image, image * image, 1.0, 3)
tf.image.resize(image, [3, 5]); tf.nn.conv2d(image, tf.reshape(t, [2, 2, 3, 2]), [1, 2, 2, 1], 'SAME')
tf.nn.depthwise_conv2d(image, tf.reshape(t, [2, 2, 3, 2]), [1, 1, 1, 1], 'VALID')
tf.nn.max_pool2d(image, 2, 2, 'VALID'); tf.nn.avg_pool(image, 3, 2, 'SAME'); tf.keras.losses.mse(a, b)
tf.cast(a > 0, b.dtype) * b / tf.cast(tf.size(b), tf.float32)
K.sqrt(p); K.pow(p, 2.5); K.clip(p, K.epsilon(), 0.5); K.relu(a, alpha=0.1, max_value=1.0); K.hard_sigmoid(3 * a)
K.switch(v > 0, m, m * m); K.cumsum(a); K.cumprod(a); K.gather(m, ids); K.batch_flatten(t); K.expand_dims(a)
K.flatten(t); K.concatenate([a, b]); K.permute_dimensions(t, (2, 0, 1)); K.reverse(a, 0); K.repeat(a, 2)
K.repeat_elements(a, 2, 1); K.batch_dot(a, b); K.batch_dot(t, a); K.batch_dot(t, t, axes=1); K.batch_dot(a, t, (1, 2))
K.dot(t, m); K.l2_normalize(a, 1); K.binary_crossentropy(p[::-1], p); K.mean(K.square(a - b), axis=-1)
K.squeeze(a[None], 0); K.cast(a, K.floatx())
""")
SMOOTH += each("tf.math.reduce_{}(t, axis=[0, 2])", "sum mean max min prod std variance logsumexp euclidean_norm")
SMOOTH += each("tf.math.{}(p, v)", "add subtract multiply divide truediv pow maximum minimum atan2 floormod")
SMOOTH += each("tf.math.{}(p)", "asin acos atan asinh atanh bessel_i0 log_sigmoid")

# TensorFlow has no gradient for these, or another one than that of their values.
ROUGH = listed("""
ops.top_k(ops.round(t), 3)[1]; ops.in_top_k(ids, a, 2); ops.multi_hot(words, 4); ops.segment_prod(m, groups, 3)
ops.scatter_update(a, pairs, v); ops.scatter_update(a, pairs, v, 'max'); ops.scatter_update(a, pairs, v, 'mul')
ops.slice_update(m, ids[::-1] // 2, a[:, :2]); ops.saturate_cast(200 * a, 'uint8'); ops.saturate_cast(200 * a, 'int8')
ops.bincount(words, minlength=4); ops.lu_factor(m)[0]; ops.lu_factor(m)[1]; ops.lstsq(ops.transpose(a), v); ops.shape(t)
tf.multiply(tf.math.nextafter(a, b) - a, 1e7); ops.image.rgb_to_hsv(image); ops.image.hsv_to_rgb(image)
ops.image.map_coordinates(m, 3 * a, 0, 'nearest')
ops.image.affine_transform(image, ops.array([0.9, 0.3, -0.7, -0.2, 1.1, 0.4, 0.01, 0.0]), fill_value=2)
ops.image.affine_transform(image, ops.array([2.1, 0.3, -3.7, -0.2, 2.2, 0.4, 0.0, 0.0]), 'nearest', 'reflect')
ops.image.affine_transform(image[0], ops.array([2.1, 0.3, -3.7, -0.2, 2.2, 0.4, 0.0, 0.0]), fill_mode='wrap')
ops.image.perspective_transform(image, corners, moved_corners)
tf.argmax(t); tf.argmin(t, 2); tf.argsort(a, 0, 'DESCENDING'); tf.math.count_nonzero(words, 1); tf.round(2.5 * a)
tf.reduce_any(a > 1, 0); tf.reduce_all(a > -1); tf.constant([1, 2, 3, 4], shape=[2, 2]); tf.constant(2.0, shape=[3])
tf.fill([2], 3.0); tf.range(1, 7, 2); tf.linspace(0.0, 1.0, 3); tf.eye(2, 3, [2]); tf.one_hot(ids, 3, 5.0, -1.0, 0)
tf.sequence_mask(ids, 3); tf.shape(t) + 1; tf.rank(t); tf.math.floordiv(a, p); tf.math.is_nan(tf.sqrt(a))
K.argmax(t); K.argmin(t); K.sqrt(a); K.eye(2); K.one_hot(ids, 3); K.in_top_k(a, ids, 1); K.int_shape(t); K.round(a)
""")
ROUGH += each("tf.math.{}(pairs, 1)", "equal not_equal less less_equal greater greater_equal")
ROUGH += each("tf.math.logical_{}(a > 0, b > 0)", "and or xor")
