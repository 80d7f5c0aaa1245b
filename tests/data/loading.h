#pragma once

#include <array>
#include <string>
#include <vector>

#include "support/scratch.h"
#include "tapdbg/data/data.h"

namespace tapdbg {

// `keys` are the members of a config's `data`, in which '@' stands for the scratch folder.
inline DataSpec spec_of(const Scratch& scratch, std::string_view keys) {
  std::string json = "{";
  for (const char c : keys) json += c == '@' ? scratch.path("") : std::string(1, c);
  Options options(Setting::parse(json + "}", "data"));
  DataSpec spec = read_data_spec(options);
  options.finish();
  return spec;
}

struct Samples {
  std::vector<float> x;
  std::vector<float> y;
  std::vector<int64_t> rows;
  bool operator==(const Samples&) const = default;
};

inline Samples read_samples(Dataset& dataset, Order order, int64_t first, int64_t count) {
  const auto floats_for = [&](size_t field) {
    return std::vector<float>(field < dataset.fields().size() ? count * element_count(dataset.fields()[field].shape)
                                                              : 0);
  };
  Samples samples{floats_for(0), floats_for(1), std::vector<int64_t>(count)};
  const std::array buffers{samples.x.data(), samples.y.data()};
  dataset.read(order, first, count, {buffers, samples.rows.data()});
  return samples;
}

inline Samples read_samples(Dataset& dataset, Order order = {}) {
  return read_samples(dataset, order, 0, dataset.size());
}

}  // namespace tapdbg
