"""PyTorch's operations as expressions. Nothing here imports PyTorch.

The recorder sees ATen operations below autograd, as a `TorchDispatchMode` does: `addmm` and `t` for a Linear. It looks
each up in `TABLE` as "name.overload", then as "name", and calls the translation with a `Call` and the operation's
arguments as the dispatcher gives them: by position, keyword-only ones by name, and trailing defaults left out. Tensors
have become values (with `shape`, `ndim`, `size` and `dtype`), and numbers are as they were: see `literal`.

A translation returns an expression, or one for each tensor that the operation returns, with None for a result that it
does not offer, such as a workspace. It may return an argument as it is. It raises `Refusal` for a case that it cannot
express. Its gradient in tapdbg must be PyTorch's, at ties and bounds too. Its form should not depend on the size of the
batch. Each entry needs a program in tests/frameworks/torch_programs.

The recorder sees to the rest:

- `add_`, `add.out` and `_foreach_add_` all use the entry "add". Likewise, `copy_` uses "copy".
- A write through a view is carried to its base with the entries "view", "permute", "slice_scatter", "select_scatter"
  and "diagonal_scatter".
- It stops gradients for `detach` and under `no_grad`.
- The result of a random operation that has no entry is stored as a draw.
- Any other operation without an entry is tried through PyTorch's own decomposition, and else refused.
- The keywords `layout`, `device`, `pin_memory`, `memory_format`, `non_blocking` and `generator` are dropped, and so is
  `dtype`, which `Call.dtype` tells.
"""

from __future__ import annotations

from . import (
    activations,
    attention,
    elementwise,
    indexing,
    layout,
    linalg,
    losses,
    normalization,
    recurrence,
    reductions,
    resampling,
    windows,
)
from .call import Translation

TABLE: dict[str, Translation] = {
    **activations.TABLE,
    **attention.TABLE,
    **elementwise.TABLE,
    **indexing.TABLE,
    **layout.TABLE,
    **linalg.TABLE,
    **losses.TABLE,
    **normalization.TABLE,
    **recurrence.TABLE,
    **reductions.TABLE,
    **resampling.TABLE,
    **windows.TABLE,
}
