#include "fuzz/target.h"
#include "tapdbg/formats/array_reader.h"

namespace tapdbg {
namespace {

FuzzTarget::Seeds idx_seeds() {
  using namespace std::string_literals;
  const std::string gzipped =
      "\37\213\10\0\0\0\0\0\2\3\143\140\340\140\144\140\140\140\146\144\142\6\0\213\345\275\244\13\0\0\0"s;
  return {"\0\0\10\2\0\0\0\2\0\0\0\3uvwxyz"s, "\0\0\15\1\0\0\0\1wxyz"s, gzipped};
}

const FuzzTarget kIdxTarget("idx", idx_seeds,
                            [](std::string_view input) { ArrayReader(ByteStream::over(input, "input")).read_all(); });

}  // namespace
}  // namespace tapdbg
