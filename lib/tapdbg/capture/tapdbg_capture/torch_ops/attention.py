"""The fused kernels of scaled_dot_product_attention. Tensors are [batch, heads, time, depth]."""

from __future__ import annotations

from ..values import Refusal, Value, literal
from .activations import safe_softmax
from .call import Call, Expression, Translation
from .notation import only


def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> list[Expression | None]:
    if dropout_p:
        raise Refusal("dropout inside a fused attention kernel (sdpa_kernel(SDPBackend.MATH) shows its draws)")
    sharing = query.shape[-3] // key.shape[-3]
    keys, values = (x if sharing == 1 else f"repeat({x}, {sharing}, axis=-3)" for x in (key, value))
    factor = f"/ sqrt({query.shape[-1]})" if scale is None else f"* {literal(scale)}"
    text = f"{query} @ swapaxes({keys}, -1, -2) {factor}{'' if attn_mask is None else f' + {attn_mask}'}"
    if is_causal:
        text = f"where(tri({query.shape[-2]}, {key.shape[-2]}), {text}, -inf)"
    scores = call.let(text, "scores")
    shares = f"softmax({scores})" if attn_mask is None else safe_softmax(call, scores, -1)
    return only(call, f"{call.let(shares, 'attention')} @ {values}")


def attention_with_bias(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    scale: float | None = None,
) -> list[Expression | None]:
    return attention(call, query, key, value, dropout_p, is_causal, attn_mask=bias, scale=scale)


TABLE: dict[str, Translation] = {
    "_scaled_dot_product_cudnn_attention": attention_with_bias,
    "_scaled_dot_product_efficient_attention": attention_with_bias,
    "_scaled_dot_product_flash_attention": attention,
    "_scaled_dot_product_flash_attention_for_cpu": attention,
}
