"""A GPU's fused kernels get stand-ins, which say in plain operations what each is meant to compute.

Their values are compared, but they have no backward pass.
"""

import torch
import torch.nn.functional as F
from torch import nn

from .draw import aten, each, programs


def _attention_stand_in(query, key, value, bias, is_causal, scale, *others):
    return F.scaled_dot_product_attention(query, key, value, bias, is_causal=is_causal, scale=scale), *others


def _spare(count):
    return [torch.zeros(1) for _ in range(count)]


def _lstm_cell(inputs, recurrent, cell, input_bias=None, hidden_bias=None):
    same = torch.eye(inputs.shape[1])
    return *torch.lstm_cell(inputs + recurrent, (cell, cell), same, 0 * same[:, :2], input_bias, hidden_bias), *_spare(
        1
    )


def _gru_cell(inputs, recurrent, hidden, input_bias, hidden_bias):
    same = torch.eye(inputs.shape[1])
    return torch.gru_cell(inputs, hidden, same, 0 * same[:, :2], input_bias, hidden_bias + recurrent), *_spare(1)


def _cudnn_rnn(x, weights, count, flat, hidden, cell, mode, units, projection, layers, first, p, train, both, *ignored):
    function = (torch.rnn_relu, torch.rnn_tanh, torch.lstm, torch.gru)[mode]
    state = hidden if cell is None else (hidden, cell)
    return (*function(x, state, weights, count == 4, layers, p, train, both, first), *_spare(3))[:5]


STAND_INS = torch.library.Library("aten", "IMPL")
for name, kernel in {
    "cudnn_batch_norm": lambda *arguments: (*torch.native_batch_norm(*arguments), *_spare(1)),
    "_cudnn_rnn": _cudnn_rnn,
    "miopen_batch_norm": torch.native_batch_norm,
    "_thnn_fused_lstm_cell": _lstm_cell,
    "_thnn_fused_gru_cell": _gru_cell,
    "_scaled_dot_product_efficient_attention": lambda q, k, v, bias, _, p=0, causal=False, scale=None: (
        _attention_stand_in(q, k, v, bias, causal, scale, *_spare(3))
    ),
    "_scaled_dot_product_cudnn_attention": lambda q, k, v, bias, _, p=0, causal=False, debug=False, scale=None: (
        _attention_stand_in(q, k, v, bias, causal, scale, *_spare(3), 3, 3, *_spare(3))
    ),
    "_scaled_dot_product_flash_attention": lambda q, k, v, p=0, causal=False, debug=False, scale=None: (
        _attention_stand_in(q, k, v, None, causal, scale, *_spare(3), 3, 3, *_spare(3))
    ),
}.items():
    STAND_INS.impl(name, kernel, "CPU")


def detached(r, *shapes):
    return [r.x(*shape).detach() for shape in shapes]


def cudnn_rnn(r, mode):
    layers, both, count = r.randint(1, 2), r.flag(), r.pick(2, 4)
    layer = r.module((nn.RNN, nn.RNN, nn.LSTM, nn.GRU)[mode], 3, 2, layers, bias=count == 4, bidirectional=both)
    x, hidden, cell = detached(r, [3, 3, 3], *[[layers * (1 + both), 3, 2]] * 2)
    weights, state = [weight.detach() for weight in layer.parameters()], (hidden, cell if mode == 2 else None)
    results = aten._cudnn_rnn(x, weights, count, None, *state, mode, 2, 0, layers, r.flag(), 0, True, both, [], None)
    return results[: 2 + (mode == 2)]


each(
    "cudnn_batch_norm miopen_batch_norm",
    lambda r, f: f(*detached(r, [4, 2, 3], [2], [2]), None, None, True, 0.1, 1e-3)[0],
    aten,
)
each(
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
    lambda r, f: f(*detached(r, *[[2, 2, 3, 4]] * 3), *r.pick((None, True, 0, True), (*detached(r, [3, 3]), True)))[0],
    aten,
)
programs(
    cudnn_rnn=lambda r: [y for mode in range(4) for y in cudnn_rnn(r, mode)],
    flash=lambda r: aten._scaled_dot_product_flash_attention(*detached(r, *[[2, 2, 3, 4]] * 3), 0, r.flag(), scale=2)[
        0
    ],
    fused_lstm=lambda r: aten._thnn_fused_lstm_cell(*detached(r, [3, 8], [3, 8], [3, 2], [8], [8]))[:2],
    fused_gru=lambda r: aten._thnn_fused_gru_cell(*detached(r, [1, 6], [1, 6], [1, 2], [6], [6]))[0],
)
