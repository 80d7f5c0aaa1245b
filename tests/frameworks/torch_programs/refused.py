"""What has no exact translation, by words of its refusal."""

import torch
import torch.nn.functional as F

from .draw import aten
from .gpu_kernels import detached

REFUSED = {
    "a mask that depends on the weights": lambda r: (x := r.x())[x.abs() > 0.1],
    "a mask and further indices": lambda r: r.x(3, 4)[r.mask(3), r.ids(4, 1)],
    "as_strided": lambda r: r.x(3, 3).as_strided((3, 3), (1, 3)),
    "bits as another type": lambda r: r.x().view(torch.int32),
    "whole numbers above": lambda r: (r.x().long() + 5) * 2**24,
    "scale_grad_by_freq": lambda r: F.embedding(r.ids(4), r.x(4, 3), scale_grad_by_freq=True),
    "mode='max'": lambda r: F.embedding_bag(r.ids(4, 2, 3), r.x(4, 3), mode="max"),
    "dropout inside": lambda r: aten._scaled_dot_product_flash_attention(*detached(r, *[[2, 2, 3, 4]] * 3), 0.1)[0],
    "_linalg_svd": lambda r: torch.linalg.svd(r.x(3, 3)).U,
    "rrelu in training": lambda r: F.rrelu(r.x(), training=True),
    "give the size": lambda r: F.interpolate(r.x(1, 1, 5), scale_factor=1.1),
    "a width of 1": lambda r: F.interpolate(r.images(), (3, 1), mode="bilinear", antialias=True),
    "lgamma": lambda r: r.positive().lgamma(),
}
