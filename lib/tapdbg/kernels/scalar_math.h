#pragma once

namespace tapdbg {

// Functions too rare to vectorize. They use only operations that IEEE 754 rounds exactly, since the C library's
// results change with its version and the processor.

// As NumPy's `**`, `%`, `//` and `arctan2`.
float power(float base, float exponent);
float modulo(float a, float b);
float floor_divide(float a, float b);
float arctan2(float y, float x);

// The logarithm to base 2 of a finite, positive number.
double binary_log(double x);

// The inverse of the error function.
float erfinv(float y);

// `angle` less a whole number of turns, in half turns, from -1 to 1. Exact enough for the largest float.
double half_turns(float angle);

}  // namespace tapdbg
