#include <algorithm>
#include <array>

#include "data/loading.h"
#include "fuzz/target.h"
#include "tapdbg/data/starter.h"

namespace tapdbg {
namespace {

// The first byte of an input picks the keys, or is 'i' for the config that init writes.
constexpr std::array kCsvKeys{R"("target": -1)", R"("target": "y", "missing": "mean", "categorical": 0)",
                              R"("missing": "drop", "validation": 0.3, "decimal": ",")",
                              R"("target": 0, "missing": "keep", "header": true)",
                              R"("features": [1], "header": false, "separator": " ")"};

FuzzTarget::Seeds csv_seeds() {
  using namespace std::string_literals;
  return {"2a,b,y\n1.5,2,cat\n-3,4e1,\"d\"\"o\ng\"\n\n5,6,cat,\n",
          "3Title\r\n# note\r\n,c,b,y\r\n0,r\xe9\x64,NA,0.5\r\n1,blue,2,true\r\n2,blue,3,?\r\n",
          "4sep=;\na;b\n1,5;1.000,5\n;3\n4;5\n6;7\n",
          "5\xff\xfey\0\t\0b\0\r\0\x31\0\t\0\x32\0"s,
          "6 1  2 x\n 3 \"4\" y\n",
          "20,1,2\n0.5,1.5,a\n0.5,2.5,a\n",
          "iid,c,b,y\n1,p,,1\n2,q,2,\n3,p,3,2.5\n"};
}

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

void load_both_ways(std::string_view input) {
  static const Scratch scratch;
  if (input.empty()) return;
  std::remove(scratch.path("t.csv").c_str());  // Writing over a file makes some file systems wait for the disk.
  const std::string path = scratch.write("t.csv", input.substr(1));
  if (input[0] == 'i') {
    starter_config(path, "-1");
    return;
  }
  DataSpec spec = spec_of(
      scratch, R"("train": "@t.csv", )" + std::string(kCsvKeys.at(static_cast<uint8_t>(input[0]) % kCsvKeys.size())));
  const Data held(spec, 0);
  const Samples expected = read_samples(held.train());
  try {
    spec.memory = 64;
    const Samples streamed = read_samples(Data(spec, 0).train());
    expect(same_bits(streamed.x, expected.x) && same_bits(streamed.y, expected.y) && streamed.rows == expected.rows,
           "streaming changes no bit");
    expect(held.train().locate(expected.rows.back(), Cell{}).line > expected.rows.back(),
           "each row has a line of its own");
  } catch (const InputError& error) {
    expect(false, std::string("a file that was read once can be read again: ") + error.what());
  }
}

const FuzzTarget kCsvTarget("csv", csv_seeds, load_both_ways);

}  // namespace
}  // namespace tapdbg
