#include "tapdbg/base/error.h"

#include <catch2/catch.hpp>
#include <string>

namespace tapdbg {

TEST_CASE("an error keeps its kind, place and message apart") {
  const InputError error(ErrorKind::label, "{}: found {}: {}", "a: b.csv:3", 7, "no class");
  CHECK(error.kind() == ErrorKind::label);
  CHECK(error.place() == "a: b.csv:3");
  CHECK(error.message() == "found 7: no class");
  CHECK(std::string(error.what()) == "a: b.csv:3: found 7: no class");

  const EnvironmentError placeless("{} died: {}", "the child", 9);
  CHECK(placeless.kind() == ErrorKind::environment);
  CHECK(placeless.place().empty());
  CHECK(placeless.message() == "the child died: 9");
}

}  // namespace tapdbg
