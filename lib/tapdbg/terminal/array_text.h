#pragma once

#include <span>
#include <string>

#include "tapdbg/base/tensor.h"
#include "tapdbg/terminal/screen.h"

namespace tapdbg {

struct ArrayStyle {
  bool elided = true;  // Over 1000 elements, only three at each end of an axis are shown.
  bool brief = false;  // Four decimals, in place of the digits that tell floats apart.
  int indent = 0;
  std::span<const std::string> class_names;
};

// That many significant digits in four columns more, or a digit less if need be. Whole numbers that fit are exact. With
// two digits there is no zero before the point.
std::string brief_number(double value, int digits = 3);

// The values as NumPy prints them, wrapped to the screen, without a final line feed.
std::string array_text(const TensorView& tensor, const ArrayStyle& style, const Screen& screen);

}  // namespace tapdbg
