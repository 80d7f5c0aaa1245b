#include "tapdbg/sinks/folder.h"

#include <catch2/catch.hpp>

namespace tapdbg {
namespace {

TEST_CASE("any name is one safe file name") {
  CHECK(file_name_for("layer2.kernel") == "layer2.kernel");
  CHECK(file_name_for("../a[0]%") == "..%2Fa%5B0%5D%25");
  CHECK(file_name_for("..") == "%2E%2E");
  CHECK_FALSE(file_name_for("").empty());
  const std::string slashes(300, '/');
  CHECK(file_name_for(slashes).size() <= 255);
  CHECK(file_name_for(slashes + "a") != file_name_for(slashes + "b"));
}

}  // namespace
}  // namespace tapdbg
