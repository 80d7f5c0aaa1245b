"""Operations that make, pick, join and move elements."""

from __future__ import annotations

import itertools

from ..values import Refusal, literal
from .call import Call, Operand, Translation, formula, same, with_numbers


def reshape(call: Call, x: Operand, shape: Operand) -> str:
    sizes = shape.known if shape.ndim else [shape.known]
    return f"reshape({x}, {literal([-1] if len(sizes) == 1 else sizes)})"


def squeeze(call: Call, x: Operand) -> Operand | str:
    axes = list(call["squeeze_dims"]) or [axis for axis, size in enumerate(x.shape) if size == 1]
    return f"squeeze({x}, axis={literal(axes)})" if axes else x


def expand_dims(call: Call, x: Operand, axis: Operand) -> str:
    return f"expand_dims({x}, {literal(axis.known[0] if axis.ndim else axis.known)})"


def strided_slice(call: Call, x: Operand, begin: Operand, end: Operand, strides: Operand) -> Operand | str:
    items = []
    for index, (first, last, stride) in enumerate(zip(begin.known, end.known, strides.known)):
        marks = {key for key, bits in call.attributes.items() if key.endswith("_mask") and bits >> index & 1}
        if "ellipsis_mask" in marks:
            items.append("...")
        elif "new_axis_mask" in marks:
            items.append("None")
        elif "shrink_axis_mask" in marks:
            items.append(literal(first))
        else:
            ends = ["" if f"{side}_mask" in marks else literal(n) for side, n in (("begin", first), ("end", last))]
            items.append(":".join(ends if stride == 1 else [*ends, literal(stride)]))
    return f"{x.value}[{', '.join(items)}]" if items else x


def block(call: Call, x: Operand, begin: Operand, size: Operand) -> Operand | str:
    items = [f"{first}:{'' if count < 0 else first + count}" for first, count in zip(begin.known, size.known)]
    return f"{x}[{', '.join(items)}]" if items else x


def pieces(call: Call, x: Operand, axis: Operand) -> list[str]:
    along = axis.known % x.ndim
    ends = [0, *itertools.accumulate(shape[along] for shape in call.shapes)]
    return [f"{x}[{':, ' * along}{first}:{last}]" for first, last in zip(ends, ends[1:])]


def unpack(call: Call, x: Operand) -> list[str]:
    return [f"{x}[{':, ' * (call['axis'] % x.ndim)}{index}]" for index in range(call["num"])]


def select(call: Call, condition: Operand, x: Operand, y: Operand) -> str:
    """The old form, in which a vector picks rows."""
    rows = f"[:{', None' * (x.ndim - 1)}]" if condition.ndim == 1 < x.ndim else ""
    return f"where({condition}{rows}, {x}, {y})"


def gather(call: Call, x: Operand, indices: Operand, axis: Operand | None = None) -> str:
    along = call["batch_dims"] if axis is None else axis.known
    if call["batch_dims"]:
        return f"tf.gather({x}, {indices}, axis={literal(along)}, batch_dims={literal(call['batch_dims'])})"
    return f"take({x}, {indices}, axis={literal(along)})"


def one_hot(call: Call, indices: Operand, depth: Operand, on: Operand, off: Operand) -> str:
    hot = f"one_hot({indices}, {depth.known}, axis={literal(call['axis'])})"
    return hot if (str(on), str(off)) == ("1.0", "0.0") else f"where({hot}, {on}, {off})"


def top_k(call: Call, x: Operand, k: Operand) -> list[str]:
    return [f"top_k({x}, {k.known})[{index}]" for index in (0, 1)]


def mirror_pad(call: Call, x: Operand, paddings: Operand) -> str:
    return f"pad({x}, {paddings.known}, '{call['mode'].lower()}')"


def diagonal(template: str) -> Translation:
    def translate(call: Call, *inputs: Operand) -> str:
        offset = inputs[2 if "{1}" in template else 1]
        if offset.known not in (0, [0]) or len(inputs) == 5 and call.shape[-1] != call.shape[-2]:
            raise Refusal("a diagonal other than the main one of a square")
        return template.format(*inputs, rows=call.shape[-2:][0], columns=call.shape[-1])

    return translate


def segments(kind: str) -> Translation:
    return lambda call, x, ids: f"segment_{kind}({x}, {ids}, {call.shape[0]})"


def segment_mean(call: Call, x: Operand, ids: Operand) -> str:
    count = call.shape[0]
    return f"divide_no_nan(segment_sum({x}, {ids}, {count}), segment_sum(ones_like({x}), {ids}, {count}))"


def unsorted_segment_sum(call: Call, x: Operand, ids: Operand, count: Operand) -> str:
    rows = literal([-1, *x.shape[ids.ndim :]])
    return f"segment_sum(reshape({x}, {rows}), ravel({ids}), {count.known})"


TABLE: dict[str, Translation] = {
    "BroadcastTo": with_numbers("broadcast_to({}, {})", 1),
    "ConcatV2": with_numbers("concatenate({}, axis={})", 1),
    "Diag": formula("diag({})"),
    "DiagPart": formula("diagonal({})"),
    "EnsureShape": same,
    "ExpandDims": expand_dims,
    "Fill": with_numbers("full({}, {})", 0),
    "GatherNd": formula("tf.gather_nd({}, {})"),
    "GatherV2": gather,
    "Identity": same,
    "IdentityN": lambda call, inputs: inputs,
    "InvertPermutation": formula("argsort({})"),
    "MatrixBandPart": with_numbers("tf.band_part({}, {}, {})", 1, 2),
    "MatrixDiagPartV3": diagonal("diagonal({0}, 0, -2, -1)"),
    "MatrixDiagV3": diagonal("where(eye({columns}), {0}[..., None, :], {4})"),
    "MatrixSetDiagV3": diagonal("where(eye({rows}, {columns}), {1}[..., None], {0})"),
    "MirrorPad": mirror_pad,
    "OneHot": one_hot,
    "OnesLike": lambda call, x: f"full({list(x.shape)}, 1.0)",
    "Pack": formula("stack({}, axis={axis})"),
    "Pad": with_numbers("pad({}, {})", 1),
    "PadV2": with_numbers("pad({}, {}, 'constant', {})", 1),
    "Range": with_numbers("arange({}, {}, {})", 0, 1, 2),
    "Reshape": reshape,
    "ResourceGather": gather,
    "ResourceGatherNd": formula("tf.gather_nd({}, {})"),
    "ReverseV2": with_numbers("flip({}, axis={})", 1),
    "Roll": with_numbers("roll({}, {}, {})", 1, 2),
    "ScatterNd": with_numbers("scatter({}, {}, {})", 2),
    "SegmentMax": segments("max"),
    "SegmentMean": segment_mean,
    "SegmentSum": segments("sum"),
    "Select": select,
    "SelectV2": formula("where({}, {}, {})"),
    "Slice": block,
    "Split": lambda call, axis, x: pieces(call, x, axis),
    "SplitV": lambda call, x, sizes, axis: pieces(call, x, axis),
    "Squeeze": squeeze,
    "StopGradient": formula("stop_gradient({})"),
    "StridedSlice": strided_slice,
    "TensorScatterAdd": formula("scatter_update({}, {}, {}, 'add')"),
    "TensorScatterUpdate": formula("scatter_update({}, {}, {})"),
    "Tile": with_numbers("tile({}, {})", 1),
    "TopKV2": top_k,
    "Transpose": with_numbers("transpose({}, {})", 1),
    "Unpack": unpack,
    "UnsortedSegmentSum": unsorted_segment_sum,
    "ZerosLike": lambda call, x: f"full({list(x.shape)}, 0.0)",
}
