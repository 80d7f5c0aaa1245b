#include "fuzz/target.h"
#include "tapdbg/config/config.h"
#include "tapdbg/data/data_spec.h"

namespace tapdbg {
namespace {

// An input is a config, and after a tab perhaps one --set.
FuzzTarget::Seeds config_seeds() {
  return {
      R"({"data": {"train": ["a.csv", "b*"], "target": [-1, "y"], "validation": {"last": 0.2}, "memory": "1.5GiB"}})",
      R"({"data": {"train": {"x": "x", "y": "y"}, "separator": ";", "missing": "drop"}, /* c */ "model": ["flatten"]})"
      "\tmodel.layer1.name=a",
      R"({"data": {"train": "t", "preprocess": ["x = x"], "header": true}})"
      "\tdata.validation={\"x\": \"v\"}"};
}

void read_config(std::string_view input) {
  const size_t tab = input.find('\t');
  Config config(input.substr(0, tab), "input", "/folder");
  if (tab != std::string_view::npos) config = config.with(input.substr(tab + 1));
  config.text_for("/other");
  Options root(config.root());
  Options data(root.required("data", "{}", "{}"));
  read_data_spec(data);
  data.finish();
}

const FuzzTarget kConfigTarget("config", config_seeds, read_config);

}  // namespace
}  // namespace tapdbg
