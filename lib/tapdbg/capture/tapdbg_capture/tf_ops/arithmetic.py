"""Operations on each element, reductions, and linear algebra."""

from __future__ import annotations

from ..values import Kind, literal
from .call import Call, Operand, Translation, formula, same, with_numbers

_SAME_NAME = "Abs Ceil Cos Cosh Erf Erfc Erfinv Exp Expm1 Floor Log Log1p Rint Sign Sin Sinh Sqrt Square Tan Tanh"


def cast(call: Call, x: Operand) -> Operand | str:
    target = {"float": "float32", "int": "int32", "bool": "bool"}[call.dtype]
    return x if x.dtype == call.dtype else f"cast({x}, '{target}')"


def unless_neutral(sign: str, neutral: str) -> Translation:
    """TensorFlow scales and shifts every draw, by 1 and 0 if by nothing else."""

    def translate(call: Call, x: Operand, y: Operand) -> Operand | str:
        is_stored = x.traced is not None and x.traced.kind is Kind.OUTSIDE
        return x if is_stored and not y.ndim and str(y) == neutral else f"{x} {sign} {y}"

    return translate


def divide(call: Call, x: Operand, y: Operand) -> str:
    return f"trunc({x} / {y})" if call.dtype == "int" else f"{x} / {y}"


def reduction(function: str) -> Translation:
    def translate(call: Call, x: Operand, axes: Operand) -> Operand | str:
        if axes.known == []:
            return x
        if call["keep_dims"]:
            text = f"{function}({x}, axis={literal(axes.known)}, keepdims=true)"
        else:
            text = f"{function}({x}, axis={literal(axes.known)})" if call.shape else f"{function}({x})"
        return f"trunc({text})" if function == "mean" and call.dtype == "int" else text

    return translate


def matmul(left_flag: str, right_flag: str) -> Translation:
    def turned(x: Operand, flag: bool) -> str:
        return f"swapaxes({x}, -1, -2)" if flag else str(x)

    return lambda call, a, b: f"{turned(a, call[left_flag])} @ {turned(b, call[right_flag])}"


def einsum(call: Call, inputs: list[Operand]) -> str:
    return f"einsum('{call['equation']}', {', '.join(map(str, inputs))})"


def running(function: str) -> Translation:
    def translate(call: Call, x: Operand, axis: Operand) -> str:
        if call["exclusive"] or call["reverse"]:
            return (
                f"tf.{function}({x}, {literal(axis.known)}, {literal(call['exclusive'])}, {literal(call['reverse'])})"
            )
        return f"{function}({x}, axis={literal(axis.known)})"

    return translate


def solve(call: Call, matrix: Operand, right: Operand) -> str:
    text = str(matrix)
    if "lower" in call.attributes:
        text = f"tril({text})" if call["lower"] else f"triu({text})"
    return f"np.solve(swapaxes({text}, -1, -2), {right})" if call["adjoint"] else f"np.solve({text}, {right})"


def inverse(call: Call, x: Operand) -> str:
    return f"inv(swapaxes({x}, -1, -2))" if call["adjoint"] else f"inv({x})"


TABLE: dict[str, Translation] = {
    **{name: formula(name.lower() + "({})") for name in _SAME_NAME.split()},
    **{f"A{name}": formula(f"arc{name}({{}})") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Add": formula("{} + {}"),
    "AddN": lambda call, inputs: " + ".join(map(str, inputs)),
    "AddV2": unless_neutral("+", "0.0"),
    "All": reduction("all"),
    "Any": reduction("any"),
    "ArgMax": with_numbers("argmax({}, axis={})", 1),
    "ArgMin": with_numbers("argmin({}, axis={})", 1),
    "Atan2": formula("arctan2({}, {})"),
    "BatchMatMulV2": matmul("adj_x", "adj_y"),
    "BatchMatMulV3": matmul("adj_x", "adj_y"),
    "Cast": cast,
    "CheckNumerics": same,
    "Cholesky": formula("cholesky({})"),
    "Cross": formula("cross({}, {})"),
    "Cumprod": running("cumprod"),
    "Cumsum": running("cumsum"),
    "Div": divide,
    "DivNoNan": formula("divide_no_nan({}, {})"),
    "Einsum": einsum,
    "Equal": formula("{} == {}"),
    "EuclideanNorm": with_numbers("sqrt(sum(square({}), axis={}, keepdims={keep_dims}))", 1),
    "FloorDiv": formula("{} // {}"),
    "FloorMod": formula("{} % {}"),
    "Greater": formula("{} > {}"),
    "GreaterEqual": formula("{} >= {}"),
    "IsFinite": formula("isfinite({})"),
    "IsInf": formula("isinf({})"),
    "IsNan": formula("isnan({})"),
    "L2Loss": formula("sum(square({})) / 2"),
    "Less": formula("{} < {}"),
    "LessEqual": formula("{} <= {}"),
    "LogMatrixDeterminant": lambda call, x: [f"slogdet({x})[0]", f"slogdet({x})[1]"],
    "LogicalAnd": formula("{} and {}"),
    "LogicalNot": formula("not {}"),
    "LogicalOr": formula("{} or {}"),
    "MatMul": matmul("transpose_a", "transpose_b"),
    "MatrixDeterminant": formula("det({})"),
    "MatrixInverse": inverse,
    "MatrixSolve": solve,
    "MatrixTriangularSolve": solve,
    "Max": reduction("max"),
    "Maximum": formula("maximum({}, {})"),
    "Mean": reduction("mean"),
    "Min": reduction("min"),
    "Minimum": formula("minimum({}, {})"),
    "Mul": unless_neutral("*", "1.0"),
    "MulNoNan": formula("tf.multiply_no_nan({}, {})"),
    "Neg": formula("-{}"),
    "NotEqual": formula("{} != {}"),
    "Pow": formula("{} ** {}"),
    "Prod": reduction("prod"),
    "RealDiv": divide,
    "Reciprocal": formula("1 / {}"),
    "Round": formula("rint({})"),
    "Rsqrt": formula("rsqrt({})"),
    "SquaredDifference": formula("square({} - {})"),
    "Sub": formula("{} - {}"),
    "Sum": reduction("sum"),
    "Xdivy": formula("tf.xdivy({}, {})"),
    "Xlog1py": formula("tf.xlog1py({}, {})"),
    "Xlogy": formula("tf.xlogy({}, {})"),
}
