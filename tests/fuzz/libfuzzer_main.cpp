// fuzz NAME CORPUS_FOLDER [libFuzzer's flags]

#include <cstdint>
#include <filesystem>

#include "fuzz/target.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"

namespace {
const tapdbg::FuzzTarget* chosen = nullptr;
}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace tapdbg;
  char** words = *argv;
  chosen = &FuzzTarget::named(*argc > 2 ? words[1] : "");
  set_verbosity(Verbosity::quiet);
  if (!std::filesystem::exists(words[2])) {
    std::filesystem::create_directories(words[2]);
    int count = 0;
    for (const std::string& seed : chosen->seeds()) OutputFile(fmt::format("{}/seed{}", words[2], count++)).write(seed);
  }
  words[1] = words[0];
  ++*argv;
  --*argc;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
