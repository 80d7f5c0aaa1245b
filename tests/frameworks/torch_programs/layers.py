"""Layers and losses."""

import torch
import torch.nn.functional as F
from torch import nn

from .draw import PROGRAMS, each, programs


# Images.
def convolution(r, rank, transposed):
    groups, stride = r.pick(1, 1, 2, 4), r.sizes(rank, 1, 2)
    options = {"stride": stride, "padding": r.sizes(rank, 0, 2), "dilation": r.sizes(rank, 1, 2)}
    if transposed:
        options["output_padding"] = [r.randrange(step) for step in stride]
    elif r.flag():
        options.update(stride=1, padding="same")
    kind = getattr(nn, f"Conv{'Transpose' * transposed}{rank}d")
    layer = r.module(kind, 4, r.pick(4, 8), r.sizes(rank, 1, 3), groups=groups, bias=r.flag(), **options)
    return layer(r.images(rank, 4))


def pooling(r, kind, rank):
    kernel = r.sizes(rank, 2, 3)
    options = {"stride": r.pick(None, r.sizes(rank, 1, 3)), "padding": r.sizes(rank, 0, 1), "ceil_mode": r.flag()}
    if kind == "max":
        options.update(dilation=r.pick(1, 1, 2), return_indices=True)
    else:
        options.update(count_include_pad=r.flag(), **({"divisor_override": r.pick(None, None, 3)} if rank > 1 else {}))
    return getattr(F, f"{kind}_pool{rank}d")(r.images(rank, tied=True)[r.pick(..., ..., 0)], kernel, **options)


def unpooling(r, rank):
    x, stride = r.images(rank), r.pick(1, 2)
    values, places = getattr(F, f"max_pool{rank}d")(x, 2, stride, return_indices=True)
    return getattr(F, f"max_unpool{rank}d")(values, places, 2, stride, output_size=x.shape[2:])


def interpolation(r, rank, mode, **options):
    if "nearest" not in mode:
        options["align_corners"] = r.flag()
    size = r.sizes(rank, 2 if "antialias" in options else 1, 11)
    options.update(r.pick({"size": size}, {"scale_factor": r.pick(2, 0.6, 1.3, 1.7, 2.5)}))
    return F.interpolate(r.images(rank, 1), mode=mode, **options)


def normalized(r, rank, kind):
    layer = r.module(
        getattr(nn, f"{kind}{rank}d"), 2, momentum=0.3, affine=r.flag(), track_running_stats=r.random() < 0.7
    )
    return layer.train(r.random() < 0.7)(r.images(rank))


for rank, linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    PROGRAMS[f"conv{rank}d"] = lambda r, n=rank: convolution(r, n, False)
    PROGRAMS[f"conv_transpose{rank}d"] = lambda r, n=rank: convolution(r, n, True)
    PROGRAMS[f"unpool{rank}d"] = lambda r, n=rank: unpooling(r, n)
    for kind in ("max", "avg"):
        PROGRAMS[f"{kind}_pool{rank}d"] = lambda r, kind=kind, n=rank: pooling(r, kind, n)
    for kind in ("BatchNorm", "InstanceNorm"):
        PROGRAMS[f"{kind}{rank}d"] = lambda r, kind=kind, n=rank: normalized(r, n, kind)
    for mode in ("nearest", "nearest-exact", linear):
        PROGRAMS[f"{mode}{rank}d"] = lambda r, mode=mode, n=rank: interpolation(r, n, mode)
    each(f"adaptive_avg_pool{rank}d", lambda r, f, n=rank: f(r.images(n), r.sizes(n, 2, 9)), F)
    each(f"adaptive_max_pool{rank}d", lambda r, f, n=rank: f(r.images(n, tied=True), r.sizes(n, 1, 9), True), F)
programs(
    bicubic=lambda r: interpolation(r, 2, "bicubic"),
    antialias=lambda r: [interpolation(r, 2, mode, antialias=True) for mode in ("bilinear", "bicubic")],
    patches=lambda r: F.fold(F.unfold(r.x(2, 2, 5, 6)[r.pick(..., 0)], (2, 3), 2, 1, 2), (5, 6), (2, 3), 2, 1, 2),
    grid_sample=lambda r: F.grid_sample(
        r.images(),
        F.affine_grid(r.x(2, 2, 3, low=-1, high=1), (2, 2, 3, 4), align_corners=False),
        padding_mode=r.pick("zeros", "border"),
        align_corners=r.flag(),
    ),
    batch_norm_rows=lambda r: r.module(nn.BatchNorm1d, 3)(r.x(6, 3)),
    layer_norm=lambda r: r.module(nn.LayerNorm, r.pick([5], [3, 5]), elementwise_affine=r.flag())(r.x(2, 3, 5)),
    group_norm=lambda r: r.module(nn.GroupNorm, 2, 4, affine=r.flag())(r.images(r.randint(1, 2), 4)),
    rms_norm=lambda r: r.module(nn.RMSNorm, 4)(r.x(2, 4)),
    weight_norm=lambda r: (torch._weight_norm(r.x(3, 2, 4), r.x(3, 1, 1)), torch._weight_norm(r.x(3, 4), r.x(1, 4), 1)),
    local_response_norm=lambda r: F.local_response_norm(r.images(2, 4), 3, alpha=0.5),
)


# Losses.
def class_loss(r, function):
    shape = r.pick([], [5], [5], [3, 2], [2, 3, 2])
    target = r.data(lambda: torch.randint(4, shape))
    weight = r.pick(None, r.positive(4).detach())
    options = {"label_smoothing": r.pick(0, 0.1)} if function is F.cross_entropy else {}
    x = r.x(*shape[:1], 4, *shape[1:])
    return function(x, target, weight, ignore_index=r.pick(-100, 1), reduction=r.reduction(), **options)


def ctc(r):
    x, targets, durations, lengths = r.x(4, 3, 4), r.ids(4, 3, 3, low=1), r.sizes(3, 2, 4), r.sizes(3, 1, 3)
    if r.flag():
        targets = torch.cat([row[:length] for row, length in zip(targets, lengths, strict=True)])
    sizes = map(r.pick(list, torch.tensor), (durations, lengths))
    return F.ctc_loss(r.pick(x, x.log_softmax(2)), targets, *sizes, reduction=r.reduction(), zero_infinity=r.flag())


each("nll_loss cross_entropy nll_loss cross_entropy", class_loss, F)
each("mse_loss l1_loss", lambda r, f: f(r.tied(), r.tied(), reduction=r.reduction()), F)
programs(
    ctc=ctc,
    nll_images=lambda r: F.nll_loss(r.x(2, 3, 2, 2), r.ids(3, 2, 2, 2)),
    soft_targets=lambda r: F.cross_entropy(r.x(3, 4), r.x(3, 4).softmax(1), label_smoothing=0.1),
    huber=lambda r: F.huber_loss(r.tied(), r.tied(), r.reduction(), r.pick(1, 0.5)),
    smooth_l1=lambda r: F.smooth_l1_loss(r.tied(), r.tied(), reduction=r.reduction(), beta=r.pick(1, 0.5, 2)),
    bce=lambda r: F.binary_cross_entropy(
        r.x(low=0.01, high=0.99), r.x(low=0, high=1), r.pick(None, r.positive().detach()), reduction=r.reduction()
    ),
    bce_saturated=lambda r: F.binary_cross_entropy(
        r.tied(among=(0, 1e-20, 0.3, 1)), r.mask().float(), reduction="none"
    ),
    bce_logits=lambda r: F.binary_cross_entropy_with_logits(
        r.tied(among=(-90, -1, 0, 2, 90)),
        r.x(low=0, high=1),
        r.pick(None, r.positive().detach()),
        reduction=r.reduction(),
        pos_weight=r.pick(None, r.positive(r.shape[-1]).detach()),
    ),
    kl_div=lambda r: F.kl_div(r.x().log_softmax(-1), r.x().softmax(-1), reduction="batchmean", log_target=r.flag()),
    soft_margin=lambda r: F.soft_margin_loss(r.x(), r.mask() * 2.0 - 1, reduction=r.reduction()),
    multi_margin=lambda r: F.multi_margin_loss(
        r.tied(5, 4), r.ids(4, 5), r.pick(1, 2), 0.5, r.pick(None, r.positive(4).detach()), reduction=r.reduction()
    ),
    triplet=lambda r: F.triplet_margin_loss(r.x(4, 3), r.x(4, 3), r.x(4, 3), swap=r.flag()),
    ranking=lambda r: F.margin_ranking_loss(r.tied(), r.tied(), r.mask() * 2.0 - 1, 0.5),
    cosine_embedding=lambda r: F.cosine_embedding_loss(r.x(4, 3), r.x(4, 3), r.mask(4) * 2.0 - 1),
)


# Sequences.
def attention(r):
    heads, options = r.pick(4, 2), r.pick({}, {"is_causal": True}, {"attn_mask": r.mask(3, 2)}, {"dropout_p": 0.3})
    query, key, value = r.x(2, 4, 3, 4), r.x(2, heads, 2, 4), r.x(2, heads, 2, 4)
    return F.scaled_dot_product_attention(query, key, value, scale=r.pick(None, 0.3), enable_gqa=True, **options)


def recurrent(r, kind):
    options = {"bias": r.flag(), "batch_first": r.flag(), "bidirectional": r.flag()}
    output, state = r.module(kind, 3, 2, r.randint(1, 2), **options)(r.x(3, 4, 3))
    return output, *(state if kind is nn.LSTM else [state])


def packed(r):
    first = r.flag()
    x = nn.utils.rnn.pack_padded_sequence(r.x(4, 4, 3), r.sizes(4, 1, 4), first, enforce_sorted=False)
    output, state = r.module(nn.GRU, 3, 2, bidirectional=r.flag())(x)
    return nn.utils.rnn.pad_packed_sequence(output, first)[0], state


each("LSTM GRU RNN", recurrent, nn)
each("LSTMCell GRUCell", lambda r, kind: r.module(kind, 3, 2)(r.x(4, 3)), nn)
programs(
    packed=packed,
    attention=attention,
    masked_attention=lambda r: [
        F.scaled_dot_product_attention(r.x(1, 2, 5, 4), r.x(1, 2, 2, 4), r.x(1, 2, 2, depth), r.mask(5, 2))
        for depth in (4, 3)
    ],
    multihead=lambda r: r.module(nn.MultiheadAttention, 4, 2)(x := r.x(3, 2, 4), x, x, torch.ones(2, 3).triu(1).bool()),
    decoder=lambda r: r.module(nn.TransformerDecoderLayer, 4, 2, 6, norm_first=r.flag())(r.x(3, 2, 4), r.x(2, 2, 4)),
)
