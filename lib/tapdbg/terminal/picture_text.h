#pragma once

#include <string>
#include <string_view>

#include "tapdbg/base/tensor.h"
#include "tapdbg/terminal/screen.h"

namespace tapdbg {

// A tensor's picture in at most `most_lines` lines, and then its legend. Without colour it is shaded in ASCII.
std::string picture_text(std::string_view name, const TensorView& tensor, int most_lines, const Screen& screen);

}  // namespace tapdbg
