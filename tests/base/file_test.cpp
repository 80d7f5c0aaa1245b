#include "tapdbg/base/file.h"

#include <catch2/catch.hpp>
#include <cerrno>
#include <filesystem>
#include <iterator>

#include "support/scratch.h"
#include "tapdbg/base/error.h"

namespace {

bool closing_fails = false;

}  // namespace

int real_close(int file) asm("__real_close");
int faulty_close(int file) asm("__wrap_close");

int faulty_close(int file) {
  const int result = real_close(file);
  if (closing_fails) errno = EDQUOT;
  return closing_fails ? -1 : result;
}

namespace tapdbg {
namespace {

TEST_CASE("bytes that are refused only on closing are an error, and leave the earlier file whole") {
  const auto save = GENERATE(&replace_file, &publish_file);
  const Scratch scratch;
  const std::string path = scratch.write("file", "old");
  closing_fails = true;
  CHECK_THROWS_WITH(save(path, "new"), Catch::Contains("cannot be written"));
  closing_fails = false;
  CHECK(read_file(path, 100) == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(scratch.path("")), {}) == 1);
  save(path, "new");
  CHECK(read_file(path, 100) == "new");
}

TEST_CASE("an input is known under any name") {
  const Scratch scratch;
  const std::vector inputs{scratch.write("data", "1")};
  std::filesystem::create_symlink(inputs[0], scratch.path("link"));
  CHECK_THROWS_AS(refuse_overwriting(scratch.path("link"), inputs), InputError);
  CHECK_NOTHROW(refuse_overwriting(scratch.write("other", "1"), inputs));
}

}  // namespace
}  // namespace tapdbg
