#include "fuzz/target.h"
#include "tapdbg/formats/safetensors.h"

namespace tapdbg {
namespace {

std::string encode_owned(const NamedTensors& tensors) {
  std::vector<std::pair<std::string, TensorView>> views;
  views.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) views.emplace_back(name, tensor.view());
  return encode_safetensors(views);
}

FuzzTarget::Seeds safetensors_seeds() {
  return {
      encode_owned({{"a.kernel", Tensor({2, 3})}, {"n", Tensor({}, DType::int64)}, {"m", Tensor({2}, DType::boolean)}}),
      encode_owned({{"empty", Tensor({0, 3})}})};
}

const FuzzTarget kSafetensorsTarget("safetensors", safetensors_seeds, [](std::string_view input) {
  const std::string written = encode_owned(parse_safetensors(input, "input"));
  expect(encode_owned(parse_safetensors(written, "output")) == written, "what is written reads back");
});

}  // namespace
}  // namespace tapdbg
