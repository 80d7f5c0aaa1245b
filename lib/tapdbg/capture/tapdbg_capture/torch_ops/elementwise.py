"""Arithmetic, comparisons and logic."""

from __future__ import annotations

from ..values import Refusal, Value, literal
from .call import Call, Expression, Translation
from .notation import LARGEST_WHOLE, Operand, formula, scaled

_LARGEST_FLOAT = 3.4028234663852886e38

# The first operand's share of the gradient at a tie, by operation and by whether the second is a tensor. The recorder
# fills it in.
TIE_SHARES = {(name, True): 1.0 for name in ("maximum", "minimum", "fmax", "fmin")} | {
    (name, by_tensor): 1.0 for name in ("clamp", "clamp_min", "clamp_max") for by_tensor in (False, True)
}


def exact(translation: Translation) -> Translation:
    """For an operation that can take whole numbers beyond those of float32, as a hash does."""

    def translate(call: Call, *arguments: Operand) -> object:
        result = call.results[0].tensor
        if call.dtype == "int" and result is not None and bool((result.long().abs() > LARGEST_WHOLE).any()):
            raise Refusal(f"{call.name} with whole numbers above {LARGEST_WHOLE}")
        return translation(call, *arguments)

    return translate  # type: ignore[return-value]


def add(call: Call, x: Value, other: Operand, alpha: float = 1) -> str:
    return f"{x} {'|' if call.dtype == 'bool' else '+'} {scaled(other, alpha)}"


def sub(call: Call, x: Value, other: Operand, alpha: float = 1) -> str:
    return f"{x} - {scaled(other, alpha)}"


def rsub(call: Call, x: Value, other: Operand, alpha: float = 1) -> str:
    return f"{literal(other)} - {scaled(x, alpha)}"


def div(call: Call, x: Value, other: Operand, rounding_mode: str | None = None) -> str:
    forms = {None: "{} / {}", "floor": "{} // {}", "trunc": "trunc({} / {})"}
    return forms[rounding_mode].format(literal(x), literal(other))


def addcmul(call: Call, x: Value, first: Value, second: Value, value: Operand = 1) -> str:
    return f"{x} + {scaled(first, value)} * {second}"


def addcdiv(call: Call, x: Value, first: Value, second: Value, value: Operand = 1) -> str:
    return f"{x} + {scaled(first, value)} / {second}"


def power(call: Call, base: Operand, exponent: Operand) -> str:
    """Where the exponent is 0 the base gets no gradient, even if it is 0 itself."""
    if isinstance(base, Value) and isinstance(exponent, Value):
        return f"where({exponent} == 0, stop_gradient({base}), {base}) ** {exponent}"
    return f"ones_like({base})" if exponent == 0 else f"{literal(base)} ** {literal(exponent)}"


def _with_tie(function: str, x: Value, other: Operand, share: float) -> str:
    """Where the two are equal, x gets this share of the gradient. tapdbg's functions give it all to the first."""
    y = literal(other)
    if share == 0.5:
        return f"where({x} == {y}, {x} / 2 + {y} / 2, {function}({x}, {y}))"
    return f"{function}({x}, {y})" if share else f"{function}({y}, {x})"


def extreme(function: str) -> Translation:
    def translate(call: Call, x: Value, other: Operand) -> str:
        share = (
            TIE_SHARES[call.name, call.overload == "Tensor" or not call.name.startswith("clamp")]
            if call.dtype == "float"
            else 1
        )
        return _with_tie(function, x, other, share)

    return translate


def clamp(call: Call, x: Value, low: Operand | None = None, high: Operand | None = None) -> str:
    share = TIE_SHARES["clamp", call.overload == "Tensor"] if call.dtype == "float" else 1
    if low is not None and high is not None:
        x, low = call.let(_with_tie("maximum", x, low, share), dtype=call.dtype), None
    bound = high if low is None else low
    return str(x) if bound is None else _with_tie("minimum" if low is None else "maximum", x, bound, share)


def nan_to_num(
    call: Call, x: Value, nan: float | None = None, posinf: float | None = None, neginf: float | None = None
) -> str:
    high, low = _LARGEST_FLOAT if posinf is None else posinf, -_LARGEST_FLOAT if neginf is None else neginf
    return f"nan_to_num({x}, {literal(nan or 0)}, {literal(high)}, {literal(low)})"


def logit(call: Call, x: Value, eps: float | None = None) -> str:
    p = x if eps is None else call.let(f"minimum(maximum({x}, {literal(eps)}), {literal(1 - eps)})")
    return f"log({p} / (1 - {p}))"


def xlogy(call: Call, first: Operand, second: Operand) -> str:
    """The value at (0, 0) is 0, but the gradient for y is x / y, which is NaN there."""
    x, y = literal(first), literal(second)
    return f"{x} * where({x} == 0 and {y} <= 0, 0, log({y}))"


def bitwise(logical: str, function: str) -> Translation:
    def translate(call: Call, *operands: Operand) -> str:
        texts = [literal(operand) for operand in operands]
        return logical.format(*texts) if call.dtype == "bool" else f"{function}({', '.join(texts)})"

    return translate


def converted(x: Value, dtype: str) -> Expression:
    if x.dtype == dtype or (x.dtype, dtype) == ("int", "float"):
        return x
    if dtype == "bool":
        return f"{x} != 0"
    return f"cast({x}, 'float32')" if x.dtype == "bool" else f"trunc({x})"


def copy(call: Call, x: Value, source: Operand, non_blocking: bool = False) -> Expression:
    if not isinstance(source, Value):
        return f"full({literal(call.shape)}, {literal(source)})"
    new = converted(source, call.dtype)
    return new if source.shape == call.shape else f"broadcast_to({new}, {literal(call.shape)})"


_OF_ONE = (
    "abs ceil cos cosh deg2rad erf erfc erfinv exp exp2 expm1 floor isinf isnan isneginf isposinf log log10 log1p log2 "
    "rad2deg rsqrt sign signbit sin sinc sinh sqrt tan trunc"
)

TABLE: dict[str, Translation] = {
    **{name: formula(name + "({0})") for name in _OF_ONE.split()},
    "_to_copy": lambda call, x: converted(x, call.dtype),
    "__lshift__": exact(formula("left_shift({0}, {1})")),
    "__rshift__": formula("right_shift({0}, {1})"),
    "acos": formula("arccos({0})"),
    "acosh": formula("arccosh({0})"),
    "add": add,
    "addcdiv": addcdiv,
    "addcmul": addcmul,
    "asin": formula("arcsin({0})"),
    "asinh": formula("arcsinh({0})"),
    "atan": formula("arctan({0})"),
    "atan2": formula("arctan2({0}, {1})"),
    "atanh": formula("arctanh({0})"),
    "bitwise_and": bitwise("{} & {}", "bitwise_and"),
    "bitwise_not": bitwise("not {}", "bitwise_not"),
    "bitwise_or": bitwise("{} | {}", "bitwise_or"),
    "bitwise_xor": bitwise("{} != {}", "bitwise_xor"),
    "clamp": clamp,
    "clamp_max": extreme("minimum"),
    "clamp_min": extreme("maximum"),
    "clone": lambda call, x: x,
    "copy": copy,
    "copysign": formula("abs({0}) * where(signbit({1}), -1, 1)"),
    "div": div,
    "eq": formula("{0} == {1}"),
    "floor_divide": formula("{0} // {1}"),
    "fmax": extreme("fmax"),
    "fmin": extreme("fmin"),
    "fmod": formula("{0} - trunc({0} / {1}) * {1}"),
    "frac": formula("{0} - trunc({0})"),
    "ge": formula("{0} >= {1}"),
    "gt": formula("{0} > {1}"),
    "hypot": formula("hypot({0}, {1})"),
    "le": formula("{0} <= {1}"),
    "lerp": formula("{0} + {2} * ({1} - {0})"),
    "logaddexp": formula("logaddexp({0}, {1})"),
    "logical_and": formula("{0} and {1}"),
    "logical_not": formula("not {0}"),
    "logical_or": formula("{0} or {1}"),
    "logical_xor": formula("logical_xor({0}, {1})"),
    "logit": logit,
    "lt": formula("{0} < {1}"),
    "masked_fill": formula("where({1}, {2}, {0})"),
    "maximum": extreme("maximum"),
    "minimum": extreme("minimum"),
    "mul": exact(formula("{0} * {1}")),
    "nan_to_num": nan_to_num,
    "ne": formula("{0} != {1}"),
    "neg": formula("-{0}"),
    "pow": exact(power),
    "reciprocal": formula("1 / {0}"),
    "remainder": formula("{0} % {1}"),
    "round": lambda call, x, decimals=0: f"round({x}, {decimals})" if decimals else f"rint({x})",
    "rsub": rsub,
    "sgn": formula("sign({0})"),
    "sub": sub,
    "where": formula("where({0}, {1}, {2})"),
    "xlogy": xlogy,
}
