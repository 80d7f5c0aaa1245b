"""Operations on arrays, alone and in chains."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from .draw import aten, each, programs


def written(x, index, new, add=False):
    y = x.clone()
    y[index] = y[index] + new if add else new
    return y


def changed(x, change):
    y = x * 1
    change(y)
    return y


# Each element.
each("abs ceil floor trunc round frac sign sgn neg relu sigmoid tanh sinc square", lambda r, f: f(r.tied()))
each("cos sin cosh sinh atan asinh erf erfc exp exp2 expm1 deg2rad rad2deg", lambda r, f: f(r.x()))
each("log log2 log10 log1p sqrt rsqrt reciprocal", lambda r, f: f(r.pick(r.positive, r.tied)()))
each("acos asin atanh erfinv tan", lambda r, f: f(r.x(low=-0.9, high=0.9)))
each("isnan isinf isposinf isneginf isfinite nan_to_num logical_not", lambda r, f: f(r.odd()))
each("add sub rsub", lambda r, f: f(r.x(), r.pick(r.other(), -1.5), alpha=r.pick(1, -2)))
each("mul maximum minimum fmax fmin logaddexp copysign clamp_min clamp_max", lambda r, f: f(r.tied(), r.other()))
each("eq ne lt le gt ge", lambda r, f: f(r.tied(), r.pick(r.other(), -1)))
each("logical_and logical_or logical_xor", lambda r, f: f(r.tied(), r.other()))
each("remainder fmod atan2 hypot", lambda r, f: f(r.tied(), r.tied(among=(-2, -0.75, 1.5))))
each("bitwise_and bitwise_or bitwise_xor add mul", lambda r, f: (f(r.mask(), r.mask()), f(r.ids(9, low=-9), r.ids(9))))
each("addcmul addcdiv", lambda r, f: f(r.x(), r.other(), r.positive(), value=r.pick(1, -0.5)))
each("relu6 hardsigmoid hardswish hardshrink softshrink silu mish logsigmoid selu", lambda r, f: f(r.tied()), F)
each("elu celu leaky_relu", lambda r, f: f(r.tied() * 1, r.pick(0.3, 2.0), inplace=r.flag()), F)
each("softmax log_softmax", lambda r, f: f(r.x(), r.dim()))
programs(
    acosh=lambda r: r.x(low=1.2).acosh(),
    signbit=lambda r: r.x().signbit(),
    div=lambda r: [r.tied().div(r.pick(-0.75, r.positive()), rounding_mode=x) for x in (None, "floor", "trunc")],
    whole=lambda r: (r.ids(50, low=-50) // 7, r.ids(50, low=-50) % -7, ~r.ids(9), ~r.mask(), r.ids(9) << 2 >> 1),
    pow=lambda r: [r.tied() ** n for n in (0, 1, 2, 3, 5, -2)] + [r.positive() ** -0.5, 2 ** r.x()],
    pow_tensor=lambda r: r.tied(among=(0, 0.5, 2)) ** r.tied(among=(0, 1, 2.5)),
    clamp=lambda r: r.tied().clamp(*r.pick((-1, 1), (None, 0), (0.5, None), (1, -1))),
    clamp_tensor=lambda r: r.tied().clamp(r.tied(among=(-1, 0)), r.tied(among=(0.5, 1))),
    round_decimals=lambda r: r.x().round(decimals=1),
    nan_to_num=lambda r: r.odd().nan_to_num(1, 2, -3),
    logit=lambda r: r.x(low=0.01, high=0.99).logit(r.pick(None, 0.25)),
    xlogy=lambda r: r.tied().xlogy(r.tied(among=(0, 0.5, 2))),
    lerp=lambda r: r.x().lerp(r.other(), r.pick(0.3, r.x())),
    where=lambda r: (torch.where(r.mask(), r.x(), r.other()), torch.where(r.x() > 0, 1.0, r.x())),
    masked_fill=lambda r: r.x().masked_fill(r.mask(), r.pick(-math.inf, torch.finfo().min, 2)),
    types=lambda r: (r.x().long(), r.tied().bool(), r.mask().float(), r.x().double().float(), r.ids(5) / 2),
    rrelu=lambda r: F.rrelu(r.tied(), 0.1, 0.4),
    negative_slope=lambda r: F.leaky_relu(r.tied(), -0.5),
    gelu=lambda r: [F.gelu(r.x(), approximate=x) for x in ("none", "tanh")],
    glu=lambda r: F.glu(r.x(4, 6), r.pick(0, -1)),
    hardtanh=lambda r: F.hardtanh(r.tied(), -1, 0.5),
    prelu=lambda r: F.prelu(r.tied(), r.x(r.pick(1, r.shape[1]))),
    softplus=lambda r: F.softplus(r.tied(), r.pick(1, 2), r.pick(20, 1)),
    threshold=lambda r: F.threshold(r.tied(), 0.5, -2),
    dropout=lambda r: (F.dropout(r.x(), 0.3), F.dropout2d(r.images(), 0.5), *torch.native_dropout(r.x(), 0.3, True)),
    foreach=lambda r: torch._foreach_norm(torch._foreach_mul([r.x(), r.x(3)], [2.0, -1.0])),
)

# Making and rearranging.
each("zeros ones", lambda r, f: f(r.shape))
each("zeros_like ones_like t", lambda r, f: f(r.x(2, 3)))
each("tril triu", lambda r, f: f(r.x(), r.randint(-2, 2)))
each("cat stack", lambda r, f: f([r.x(), r.x(), r.x()], r.dim()))
each("split chunk unsafe_split", lambda r, f: f(r.x(), 2, r.dim()))
each("split_with_sizes unsafe_split_with_sizes", lambda r, f: f(r.x(2, 6), [1, 3, 2], -1))
programs(
    filled=lambda r: (torch.full([2], -1.5), torch.full_like(r.ids(2), 2.7), r.x().new_full([2, 1], 3)),
    new=lambda r: (r.x().new_zeros(2), r.x().new_ones([]), torch.eye(2, 3), torch.linspace(-1, 2, 5)),
    arange=lambda r: (torch.arange(4), torch.arange(-2, 3), torch.arange(1, -1, -0.3)),
    reshape=lambda r: (r.x().view(-1, r.shape[-1]), r.x().transpose(0, r.dim()).reshape(-1), r.x().flatten(1)),
    squeeze=lambda r: (r.x().unsqueeze(r.dim()).squeeze(), r.x(2, 1, 3, 1).squeeze(r.pick(0, 1, -1, (0, 1, 3)))),
    reshape_alias=lambda r: aten._reshape_alias(r.x(2, 3), [3, 2], [2, 1]),
    permute=lambda r: r.x().permute(r.sample(range(len(r.shape)), len(r.shape))),
    expand=lambda r: (r.x(3, 1).expand(2, -1, 4), r.x(2, 3).repeat(2, 1, 2), r.x().repeat_interleave(2, r.dim())),
    slices=lambda r: (r.x()[1:, ::2], r.x()[..., -5:-1], r.x()[-1, :9], r.x().narrow(r.dim(), 1, 1), r.x(3)[0]),
    unbind=lambda r: r.x().unbind(r.dim()),
    cat_empty=lambda r: torch.cat([torch.tensor([]), r.x()], -2),
    flip=lambda r: (r.x().flip(r.dims()), r.x().roll((1, -2), (0, -1)), r.x().roll(-3)),
    diagonal=lambda r: (r.x().diagonal(r.randint(-1, 1), -1, 0), r.x(3).diag(), r.x().diag_embed()),
    unfold=lambda r: r.x(5, 6, 7).unfold(r.randint(-3, 2), 3, r.pick(1, 2)),
    pad=lambda r: F.pad(r.x(2, 4, 5), r.sizes(r.pick(2, 4), -1, 2), value=r.pick(0, -1.5)),
    pad_borders=lambda r: [
        F.pad(r.images(rank, 1), r.sizes(2 * rank, -(mode != "circular"), 2), mode)
        for rank in (1, 2, 3)
        for mode in ("reflect", "replicate", "circular")
    ],
    shuffles=lambda r: (F.pixel_shuffle(r.x(2, 8, 2, 3), 2), F.pixel_unshuffle(r.x(2, 1, 4, 6), 2)),
    channels_last=lambda r: F.adaptive_avg_pool2d(r.x(2, 4, 4, 3).permute(0, 3, 1, 2), 1),
)

# Reading and writing at positions.
programs(
    gather=lambda r: r.x(4, 4, 4).gather(r.randint(-3, 2), r.ids(4, *r.sizes(3, 1, 4))),
    index_select=lambda r: (r.x().index_select(r.dim(), r.ids(2, 3)), r.x().take(r.ids(4, 2, 3, low=-4))),
    index=lambda r: (
        r.x()[r.ids(2, 3, low=-2)],
        r.x()[:, r.ids(2, 2, 3)],
        r.x(3, 4, 5)[r.ids(3, 2, 1), :, r.ids(5, 3)],
    ),
    index_beside=lambda r: aten._unsafe_index(r.x(2, 3, 4), [None, r.ids(3, 5), r.ids(4, 5)]),
    index_mask=lambda r: (r.x()[r.mask()], r.x()[:, r.mask(r.shape[1])], r.x(3, 4, 2)[r.mask(3, 4)]),
    masked_select=lambda r: (r.x().masked_select(r.mask()), r.x(3, 1).masked_select(r.mask(3, 4))),
    masked_scatter=lambda r: r.x(3, 4).masked_scatter(r.mask(4), r.x(2, 6)),
    index_put=lambda r: written(r.x(3, 5, 2), (slice(None), r.distinct(5, 3)), r.x(*r.pick([3, 3, 2], [2]))),
    index_put_add=lambda r: r.x(3, 4).index_put((r.ids(3, 6), r.ids(4, 6, low=-4)), r.x(6), accumulate=True),
    index_put_impl=lambda r: aten._index_put_impl_(r.x(5, 2) * 1, [r.distinct(5, 2)], r.x(2, 2)),
    mask_put=lambda r: (written(x := r.x(), x > 0, 0.5), written(r.x(3, 4, 2), r.mask(3, 4), r.x(2), add=r.flag())),
    scatter=lambda r: r.x(3, 5).scatter(1, r.distinct(5, 2, 3), r.pick(r.x(2, 3), -2.0)),
    scatter_add=lambda r: r.x(4, 4).scatter_add(r.pick(0, -1), r.ids(4, 3, 4), r.x(3, 4)),
    scatter_reduce=lambda r: [
        r.tied(4, 3).scatter_reduce(0, r.ids(4, 5, 3), r.tied(5, 3), how, include_self=r.flag())
        for how in ("sum", "prod", "mean", "amax", "amin")
    ],
    index_add=lambda r: r.x(3, 3, 3).index_add(r.randint(-3, 2), r.ids(3, 3), r.x(3, 3, 3), alpha=r.pick(1, -2)),
    index_copy=lambda r: (
        r.x(2, 5).index_copy(1, r.distinct(5, 3), r.x(2, 3)),
        r.x().index_fill(r.dim(), r.ids(2, 2), 7),
    ),
    one_hot=lambda r: F.one_hot(r.ids(5), 5),
    embedding=lambda r: F.embedding(r.ids(4), r.x(4, 3), padding_idx=r.pick(None, 0, -1)),
    max_norm=lambda r: r.x(4, 3) * torch.embedding_renorm_(r.x(4, 3).detach().clone(), r.ids(4), 1.0, r.pick(1.0, 2.0)),
    sparse_product=lambda r: torch.sparse.mm(torch.eye(3, 4).flip(1).to_sparse(), r.x(4, 2)),
    embedding_bag=lambda r: [
        F.embedding_bag(
            r.ids(4, 7), x, torch.tensor([0, 2, 2, 6]), mode=r.pick("sum", "mean"), padding_idx=r.pick(None, 1)
        )
        for x in (r.x(4, 3), r.x(4, 3).detach())
    ],
    weighted_bag=lambda r: F.embedding_bag(r.ids(4, 2, 3), r.x(4, 3), mode="sum", per_sample_weights=r.x(2, 3)),
    searchsorted=lambda r: [
        torch.searchsorted(r.tied(*shape, 5).sort().values, r.tied(2, 4), right=r.flag()) for shape in ([], [2])
    ],
    bucketize=lambda r: torch.bucketize(r.tied(), torch.tensor([-1, 0.5, 3]), right=r.flag()),
    write_slice=lambda r: written(r.x(3, 6), (..., r.pick(slice(1, 4), slice(-3, None), slice(0, 6, 2))), r.x(3)),
    write_row=lambda r: written(r.x(3, 4, 2), (slice(None), r.randint(-4, 3)), r.pick(r.x(2), 2.0)),
    write_diagonal=lambda r: changed(r.x(3, 4), lambda y: y.diagonal(r.pick(0, 1)).mul_(r.x(3))),
    write_views=lambda r: changed(r.x(4, 6), lambda y: (y.t()[1].zero_(), y.view(2, 12)[:, 4:8].fill_(2))),
)

# Reductions.
each("sum mean amax amin logsumexp", lambda r, f: f(r.tied(), r.dims(), r.flag()))
each("sum mean max min prod median argmax argmin count_nonzero", lambda r, f: f(r.tied()))
each("max min prod argmax argmin any all", lambda r, f: f(r.tied(), r.dim(), r.flag()))
each("var std var_mean", lambda r, f: f(r.tied(among=(0, 1)), r.dims(), correction=r.pick(0, 1), keepdim=r.flag()))
each("cumsum cumprod cummax cummin logcumsumexp", lambda r, f: f(r.tied(), r.dim()))
each("max min argmax sort median", lambda r, f: f(r.odd().detach()[:, :2], 1)[0])
programs(
    std_mean=lambda r: torch.std_mean(r.x(), r.dim()),
    nansum=lambda r: r.tied(among=(1, 2, math.nan)).nansum(r.dims()),
    aminmax=lambda r: torch.aminmax(r.x().detach(), dim=r.pick(None, r.dim())),
    norms=lambda r: [r.tied(among=(0, 0, 0, 1, -2)).norm(p, r.dim(), r.flag()) for p in (2, 1, 3, math.inf, -math.inf)],
    rare_norms=lambda r: (r.tied().norm(0.5, r.dims()), r.tied().detach().norm(0), F.normalize(r.tied(), dim=r.dim())),
    sort=lambda r: r.tied().sort(dim=r.dim(), descending=r.flag(), stable=True),
    topk=lambda r: r.x().topk(2, r.dim(), r.flag()),
    kthvalue=lambda r: (*r.x().kthvalue(2, r.dim(), r.flag()), *r.x().median(r.dim(), r.flag())),
)

# Products and factorizations.
for name, shapes in {
    "addmm": ([4], [2, 3], [3, 4]),
    "addmv": ([2], [2, 3], [3]),
    "addr": ([2, 3], [2], [3]),
    "addbmm": ([4], [2, 2, 3], [2, 3, 4]),
    "baddbmm": ([2, 1, 4], [2, 2, 3], [2, 3, 4]),
}.items():
    each(name, lambda r, f, shapes=shapes: f(*(r.x(*x) for x in shapes), beta=r.pick(0, 1, -2), alpha=r.pick(1, 0.5)))
each("inv det slogdet svdvals eigvalsh", lambda r, f: f(r.matrices()), torch.linalg)
programs(
    matmul=lambda r: [r.x(*a) @ r.x(*b) for a in ([3], [2, 3], [2, 4, 3]) for b in ([3], [3, 2], [2, 3, 2])],
    einsum=lambda r: (torch.einsum("bij,bkj->bki", r.x(2, 3, 4), r.x(2, 2, 4)), r.x(3, 4).trace()),
    bilinear=lambda r: r.module(nn.Bilinear, 3, 4, 2)(r.x(5, 3), r.x(5, 4)),
    cross=lambda r: torch.linalg.cross(r.x(3, 3), r.x(3, 3), dim=r.pick(0, -1)),
    cdist=lambda r: [torch.cdist(r.tied(2, 4, 2, among=(0, 1)), r.tied(3, 2, among=(0, 1)), p) for p in (1, 2, 3)],
    many_distances=lambda r: torch.cdist(r.x(26, 5), r.x(3, 5)),
    similarity=lambda r: (F.cosine_similarity(r.x(), r.x(), r.dim()), F.pairwise_distance(r.x(), r.x())),
    cholesky=lambda r: torch.linalg.cholesky(r.matrices(), upper=r.flag()),
    solve=lambda r: (
        torch.linalg.solve(r.matrices(), r.x(3)),
        torch.linalg.solve(r.matrices(), r.x(3, 3), left=r.flag()),
    ),
    solve_triangular=lambda r: torch.linalg.solve_triangular(
        r.matrices(), r.x(3, 3), upper=r.flag(), left=r.flag(), unitriangular=r.flag()
    ),
)


# Chains of operations, in place and through views too. Each is exact or smooth, so rounding cannot decide a tie.
LINKS = [
    lambda r, x: x.transpose(0, -1),
    lambda r, x: x.flip(0)[..., : r.randint(2, 3)],
    lambda r, x: x.unsqueeze(r.randint(0, x.ndim)).flatten(0, 1),
    lambda r, x: torch.cat([x, x.sin()], r.randrange(x.ndim)),
    lambda r, x: x - x.mean(r.randrange(x.ndim), True).detach(),
    lambda r, x: x.softmax(r.randrange(x.ndim)) * r.x(x.shape[-1]),
    lambda r, x: F.linear(x, r.x(3, x.shape[-1]), r.x(3)).tanh_(),
    lambda r, x: changed(x, lambda y: y[0].mul_(-2).add_(r.x(1), alpha=3)),
    lambda r, x: changed(x, lambda y: y.transpose(0, -1)[1:].sigmoid_()),
    lambda r, x: changed(x, lambda y: y.masked_fill_(r.mask(y.shape[-1]), 0.5).div_(3)),
    lambda r, x: changed(x, lambda y: y[..., -1].copy_(y[..., 0] * 2)),
    lambda r, x: x.cumsum(-1) / (1 + x.square().sum(0, keepdim=True)),
    lambda r, x: x.index_select(0, r.ids(len(x), 3)),
]


def chain(r):
    x = r.x(*r.sizes(r.randint(2, 3)))
    for _ in range(6):
        x = r.choice(LINKS)(r, x)
    return x


programs(**{f"chain{index}": chain for index in range(8)})
