#include <algorithm>

#include "fuzz/target.h"
#include "tapdbg/formats/npy.h"

namespace tapdbg {
namespace {

FuzzTarget::Seeds npy_seeds() {
  const std::string plain = encode_npy(Tensor({2, 3, 2}).view());
  const auto edited = [&](std::string_view from, std::string_view to) {
    return std::string(plain).replace(plain.find(from), from.size(), to);
  };
  return {plain, edited("False", "True "), edited("<f4", ">i4"), encode_npy(Tensor({3}, DType::boolean).view()),
          encode_npy(Tensor({}, DType::int64).view())};
}

const FuzzTarget kNpyTarget("npy", npy_seeds, [](std::string_view input) {
  const Tensor tensor = ArrayReader(ByteStream::over(input, "input")).read_all();
  const std::string written = encode_npy(tensor.view());
  const Tensor again = ArrayReader(ByteStream::over(written, "output")).read_all();
  expect(again.shape() == tensor.shape() && std::ranges::equal(again.view().bytes(), tensor.view().bytes()),
         "what is written reads back");
});

}  // namespace
}  // namespace tapdbg
