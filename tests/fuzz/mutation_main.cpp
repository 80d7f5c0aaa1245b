// fuzz NAME [ROUNDS]: runs a target on its seeds, on the files in finds/NAME, and on seeded mutations of them all.

#include <algorithm>
#include <filesystem>
#include <random>

#include "fuzz/target.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/log.h"

namespace tapdbg {
namespace {

std::string mutated(const FuzzTarget::Seeds& seeds, std::mt19937& random) {
  const auto below = [&](size_t bound) { return random() % std::max<size_t>(bound, 1); };
  std::string input = seeds[below(seeds.size())];
  for (size_t edits = 1 + below(3); edits > 0; --edits) {
    const size_t at = below(input.size() + 1);
    const std::string& other = seeds[below(seeds.size())];
    switch (below(6)) {
      case 0:
        input.replace(at, 1, 1, static_cast<char>(random()));
        break;
      case 1:
        input.replace(at, 1, other, below(other.size()), 1);
        break;
      case 2:
        input.insert(at, other, below(other.size()), 1 + below(16));
        break;
      case 3:
        input.insert(at, 1 + below(20), '9');
        break;
      case 4:
        input.erase(at, 1 + below(8));
        break;
      default:
        input.resize(at);
    }
  }
  return input;
}

void run_target(const std::string& name, int rounds) {
  const FuzzTarget& target = FuzzTarget::named(name);
  FuzzTarget::Seeds seeds = target.seeds();
  for (const std::string& seed : seeds) target.parse(seed);  // A seed that is refused would test little.

  std::error_code absent;
  FuzzTarget::Seeds finds;
  for (const auto& file : std::filesystem::directory_iterator(TAPDBG_SOURCE_DIR "/tests/fuzz/finds/" + name, absent))
    target.accepts(finds.emplace_back(read_file(file.path(), 1 << 20)));
  std::ranges::sort(finds);
  seeds.insert(seeds.end(), finds.begin(), finds.end());

  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < rounds; ++round) {
    const std::string input = mutated(seeds, random);
    const std::vector<char> exact(input.begin(), input.end());  // So that a sanitizer sees a read past the end.
    accepted += target.accepts({exact.data(), exact.size()}) ? 1 : 0;
  }
  fmt::print("{}: {} of {} mutations were accepted\n", name, accepted, rounds);
}

}  // namespace
}  // namespace tapdbg

int main(int argc, char** argv) {
  tapdbg::set_verbosity(tapdbg::Verbosity::quiet);
  try {
    tapdbg::run_target(argc > 1 ? argv[1] : "", argc > 2 ? std::stoi(argv[2]) : 2000);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
