#include <catch2/catch.hpp>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/formats/npy.h"
#include "tapdbg/formats/safetensors.h"

namespace tapdbg {
namespace {

using namespace std::string_literals;
using Catch::Contains;

std::vector<float> values_of(const Tensor& tensor) {
  return {tensor.view().floats().begin(), tensor.view().floats().end()};
}
Tensor array_in(std::string_view bytes) { return ArrayReader(ByteStream::over(bytes, "a")).read_all(); }

std::string npy_file(const std::string& type, const std::string& shape, const std::string& data, bool fortran = false) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n", type, fortran ? "True" : "False", shape);
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

std::string safetensors_file(const std::string& header, const std::string& data) {
  return static_cast<char>(header.size()) + std::string(7, '\0') + header + data;
}

TEST_CASE("npy elements are converted to float32") {
  CHECK(values_of(array_in(npy_file(">i2", "(2,)", "\xff\xfe\1\0"s))) == std::vector<float>{-2, 256});
  CHECK(values_of(array_in(npy_file("<f2", "(3,)", "\1\0\0\xc1\0\x7c"s))) ==
        std::vector<float>{0x1p-24, -2.5, INFINITY});
  CHECK(values_of(array_in(npy_file("<f4", "()", "\1\0\0\0"s))) == std::vector<float>{0});
  CHECK(values_of(array_in(npy_file("|u1", "(2L, 3L)", "\1\4\2\5\3\6", true))) == std::vector<float>{1, 2, 3, 4, 5, 6});
  CHECK(values_of(array_in("\0\0\x0b\1\0\0\0\2\xff\xfe\1\0"s)) == std::vector<float>{-2, 256});
}

TEST_CASE("npy output is aligned and reads back") {
  const std::vector<float> values{1, 0, 1};
  const Tensor tensor({3}, values);
  TensorView flags = tensor.view();
  flags.dtype = DType::boolean;
  CHECK(encode_npy(tensor.view()).size() == 128 + 12);
  CHECK(encode_npy(flags).substr(128) == "\1\0\1"s);
  CHECK(values_of(array_in(encode_npy(flags))) == values);
}

TEST_CASE("an array that is cut anywhere, too long or too large is refused") {
  const std::string whole = encode_npy(Tensor({2, 3}).view());
  for (size_t size = 0; size < whole.size(); ++size) CHECK_THROWS_AS(array_in(whole.substr(0, size)), InputError);
  CHECK_THROWS_WITH(array_in(whole + whole), Contains("one array to a file"));
  CHECK_THROWS_WITH(array_in(npy_file("<f8", "(1000000000000, 1000)", "")), Contains("cut short"));
  CHECK_THROWS_WITH(array_in(npy_file("<f8", "(9000000000000000000, 9)", "")), Contains("too large"));
  CHECK_THROWS_WITH(array_in(npy_file("|O", "(1,)", "x")), Contains("Python objects"));
}

TEST_CASE("safetensors keep their order, names and bytes") {
  const Tensor kernel({1, 2}, std::vector<float>{1, -2});
  Tensor count({}, DType::int64);
  count.integers()[0] = 7;
  const std::vector<std::pair<std::string, TensorView>> views{{"z\"", kernel.view()}, {"a", count.view()}};
  const std::string bytes = encode_safetensors(views);
  CHECK(bytes == safetensors_file(R"({"z\"":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                                  R"("a":{"dtype":"I64","shape":[],"data_offsets":[8,16]}} )",
                                  "\0\0\x80\x3f\0\0\0\xc0\7\0\0\0\0\0\0\0"s));
  const NamedTensors read = parse_safetensors(bytes, "w");
  REQUIRE(read.size() == 2);
  CHECK((read[0].first == "z\"" && values_of(read[0].second) == values_of(kernel)));
  CHECK((read[1].second.dtype() == DType::int64 && read[1].second.view().at(0) == 7));
  for (size_t size = 0; size < bytes.size(); ++size)
    CHECK_THROWS_AS(parse_safetensors(bytes.substr(0, size), "w"), InputError);
}

TEST_CASE("safetensors of other types are converted, and overlaps refused") {
  const auto file = [](const std::string& second_offsets) {
    return safetensors_file(R"({"__metadata__":{},"a":{"dtype":"BF16","shape":[],"data_offsets":[0,2]},)"
                            R"("b":{"dtype":"I16","shape":[],"data_offsets":)" +
                                second_offsets + "}}",
                            "\x20\x40\xff\xff");
  };
  const NamedTensors read = parse_safetensors(file("[2,4]"), "w");
  CHECK((read[0].second.view().at(0) == 2.5 && read[1].second.view().at(0) == -1));
  CHECK_THROWS_WITH(parse_safetensors(file("[0,2]"), "w"), Contains("'b' starts at byte 0"));
  CHECK_THROWS_WITH(parse_safetensors(file("[2,3]"), "w"), Contains("do not span"));
}

}  // namespace
}  // namespace tapdbg
