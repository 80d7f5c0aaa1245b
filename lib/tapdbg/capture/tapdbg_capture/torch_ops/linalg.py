"""Products, distances and factorizations."""

from __future__ import annotations

from collections.abc import Sequence

from ..values import Value, literal
from .call import Call, Expression, Translation
from .notation import formula, only, scaled
from .reductions import norm_of


def added_product(template: str) -> Translation:
    """With beta = 0, not even a NaN in the bias counts."""

    def translate(call: Call, bias: Value, left: Value, right: Value, beta: float = 1, alpha: float = 1) -> str:
        product = template.format(left, right)
        product = product if alpha == 1 else f"{literal(alpha)} * ({product})"
        return f"{product} + {scaled(bias, beta)}" if beta else product

    return translate


def trilinear(call: Call, first: Value, second: Value, third: Value, *axes: Sequence[int]) -> str:
    """`axes` are those that each factor lacks, and then those that are summed."""
    letters = "abcdefghijklmnop"[: first.ndim + len(axes[0])]
    a, b, c, result = ("".join(x for axis, x in enumerate(letters) if axis not in left_out) for left_out in axes[:4])
    return f"einsum('{a},{b},{c}->{result}', {first}, {second}, {third})"


def cdist(call: Call, x: Value, y: Value, order: float = 2, compute_mode: int | None = None) -> str:
    return norm_of(f"({x}[..., None, :] - {y}[..., None, :, :])", order, ", axis=-1")


def euclidean_dist(call: Call, x: Value, y: Value) -> str:
    """By a product, as PyTorch does for many rows."""
    squares = f"sum(square({x}), -1)[..., None] + sum(square({y}), -1)[..., None, :]"
    return f"sqrt(maximum(0, {squares} - 2 * {x} @ swapaxes({y}, -1, -2)))"


def _symmetric(x: Value, upper: bool) -> str:
    """The matrix that one triangle stands for. PyTorch's gradient is that of a symmetric matrix."""
    half = f"swapaxes({x}, -1, -2)" if upper else x
    mean = f"({x} + swapaxes({x}, -1, -2)) / 2"
    return f"{mean} + stop_gradient(tril({half}) + swapaxes(tril({half}, -1), -1, -2) - {mean})"


def cholesky(call: Call, x: Value, upper: bool = False, check_errors: bool = False) -> list[Expression | None]:
    return only(call, f"cholesky({_symmetric(x, upper)}, upper={literal(upper)})")


def eigh(call: Call, x: Value, triangle: str = "L", compute_v: bool = True) -> list[Expression | None]:
    """The vectors are not offered, since their signs are arbitrary."""
    return only(call, f"eigh({_symmetric(x, triangle == 'U')})[0]")


def svd(call: Call, x: Value, full: bool = False, compute_uv: bool = True, driver: None = None) -> list[str | None]:
    """Likewise."""
    return [None, f"svd({x}, compute_uv=false)", None]


def _solution(matrix: Expression, sides: Value, left: bool) -> str:
    if left:
        return f"solve({matrix}, {sides})"
    return f"swapaxes(solve(swapaxes({matrix}, -1, -2), swapaxes({sides}, -1, -2)), -1, -2)"


def solve(call: Call, a: Value, b: Value, left: bool = True, check_errors: bool = False) -> list[Expression | None]:
    if len(call.shape) >= a.ndim > b.ndim:
        b = call.let(f"broadcast_to({b}, {literal(call.shape)})")
    return only(call, _solution(a, b, left))


def solve_triangular(
    call: Call, a: Value, b: Value, upper: bool, left: bool = True, unitriangular: bool = False
) -> str:
    function, beside = ("triu", 1) if upper else ("tril", -1)
    matrix = f"{function}({a}, {beside}) + eye({a.shape[-1]})" if unitriangular else f"{function}({a})"
    return _solution(matrix, call.let(f"broadcast_to({b}, {literal(call.shape)})"), left)


TABLE: dict[str, Translation] = {
    "_cdist_forward": cdist,
    "_euclidean_dist": euclidean_dist,
    "_linalg_det": lambda call, x: only(call, f"det({x})"),
    "_linalg_eigh": eigh,
    "_linalg_slogdet": lambda call, x: only(call, f"slogdet({x})[0]", f"slogdet({x})[1]"),
    "_linalg_solve_ex": solve,
    "_linalg_svd": svd,
    "_trilinear": trilinear,
    "addbmm": added_product("sum({} @ {}, axis=0)"),
    "_sparse_addmm": added_product("{} @ {}"),
    "addmm": added_product("{} @ {}"),
    "addmv": added_product("{} @ {}"),
    "addr": added_product("outer({}, {})"),
    "baddbmm": added_product("{} @ {}"),
    "bmm": formula("{0} @ {1}"),
    "dot": formula("{0} @ {1}"),
    "linalg_cholesky_ex": cholesky,
    "linalg_cross": lambda call, x, y, dim=-1: f"cross({x}, {y}, axis={dim})",
    "linalg_inv_ex": lambda call, x, check_errors=False: only(call, f"inv({x})"),
    "linalg_solve_triangular": solve_triangular,
    "mm": formula("{0} @ {1}"),
    "mv": formula("{0} @ {1}"),
    "trace": formula("trace({0})"),
}
