"""Random operations as tapdbg's own draws, for a function that is traced by itself. Kept steps store the script's."""

from __future__ import annotations

import re

from ..values import literal
from .call import Call, Operand, Translation

_DRAWS = re.compile("Random|Multinomial|TruncatedNormal|^State(ful|less)(Uniform|StandardNormal|Shuffle)")
_TWO_DEVIATIONS = 0.9544997361036416  # The share of a normal distribution that is within them.


def is_draw(operation: str) -> bool:
    return _DRAWS.search(operation) is not None and "Key" not in operation and "Alg" not in operation


def uniform(call: Call, *inputs: Operand) -> str:
    return f"uniform({literal(call.shape)})"


def uniform_whole(call: Call, *inputs: Operand) -> str:
    return f"floor(uniform({literal(call.shape)}, {inputs[-2]}, {inputs[-1]}))"


def normal(call: Call, *inputs: Operand) -> str:
    return f"normal({literal(call.shape)})"


def truncated_normal(call: Call, *inputs: Operand) -> str:
    return f"sqrt(2) * erfinv(uniform({literal(call.shape)}, -{_TWO_DEVIATIONS}, {_TWO_DEVIATIONS}))"


def multinomial(call: Call, logits: Operand, *inputs: Operand) -> str:
    noise = f"log(-log(uniform({literal([*call.shape, logits.shape[-1]])})))"
    return f"argmax({logits}[:, None] - {noise}, axis=-1)"


def shuffle(call: Call, x: Operand, *inputs: Operand) -> str:
    return f"take({x}, argsort(uniform([{x.shape[0]}])), axis=0)"


TABLE: dict[str, Translation] = {
    "Multinomial": multinomial,
    "RandomShuffle": shuffle,
    "RandomStandardNormal": normal,
    "RandomUniform": uniform,
    "RandomUniformInt": uniform_whole,
    "StatelessMultinomial": multinomial,
    "StatelessRandomNormalV2": normal,
    "StatelessRandomUniformIntV2": uniform_whole,
    "StatelessRandomUniformV2": uniform,
    "StatelessTruncatedNormalV2": truncated_normal,
    "TruncatedNormal": truncated_normal,
}
