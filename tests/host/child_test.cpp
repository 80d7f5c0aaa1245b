#include "tapdbg/host/child.h"

#include <catch2/catch.hpp>

#include "tapdbg/base/error.h"
#include "tapdbg/host/python_host.h"

namespace tapdbg {
namespace {

std::string receive_text(Child& child, size_t size) {
  std::string text(size, '\0');
  child.receive(std::as_writable_bytes(std::span(text)));
  return text;
}

TEST_CASE("a child talks over its descriptor 3") {
  Child child({"sh", "-c", "cat <&3 >&3"});
  for (const std::string& message : {std::string("hello"), std::string(20'000, 'x')}) {
    child.send(std::as_bytes(std::span(message)));
    CHECK(receive_text(child, message.size()) == message);
  }
}

TEST_CASE("a child that ends says how") {
  using Case = std::pair<std::vector<std::string>, std::string>;
  const auto [command, ending] = GENERATE(values<Case>({{{"sh", "-c", "printf a >&3; exit 7"}, "exited with status 7"},
                                                        {{"sh", "-c", "kill -TERM $$"}, "was ended by signal 15"},
                                                        {{"/no/such/program"}, "could not be started"}}));
  Child child(command);
  CHECK_THROWS_WITH(receive_text(child, 2), Catch::StartsWith(ending));
  CHECK_THROWS_AS(receive_text(child, 1), EnvironmentError);
}

TEST_CASE("a definition is checked before any process starts") {
  CHECK(start_python_host({}) == nullptr);
  for (const char* bad : {"f", "f=a.py", "2f=a.py:f", "a.py:f=g"})
    CHECK_THROWS_WITH(start_python_host({bad}), Catch::Contains("expected NAME=FILE.py:FUNCTION"));
  CHECK_THROWS_WITH(start_python_host({"f=/no/such.py:f"}), Catch::Contains("cannot be read"));
  const std::string file = TAPDBG_SOURCE_DIR "/configs/wavelets.py";
  const std::string good = "f=" + file + ":cwt";
  CHECK(python_files({good}) == std::vector{file});
  CHECK_THROWS_WITH(start_python_host({good, good}), Catch::Contains("defined twice"));
}

}  // namespace
}  // namespace tapdbg
