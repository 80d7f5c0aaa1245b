#include "fuzz/target.h"
#include "tapdbg/engine/run_spec.h"

namespace tapdbg {
namespace {

// An input is a config, and after a tab perhaps one --set.
FuzzTarget::Seeds config_seeds() {
  return {
      R"({"data": {"train": ["a.csv", "b*"], "target": [-1, "y"], "validation": {"last": 0.2}, "memory": "1.5GiB"},)"
      R"("model": [{"type": "dense", "units": 3, "activation": "relu", "kernel_regularizer": {"l2": 0.1}}],)"
      R"("loss": "mse", "optimizer": {"type": "adam", "learning_rate": "1 / step"}, "metrics": ["accuracy"]})",
      R"({"data": {"train": {"x": "x", "y": "y"}, "separator": ";", "missing": "drop"}, /* c */ "epochs": 2,)"
      R"("model": ["flatten", {"type": "dropout", "rate": 0.5}], "loss": ["d = y_true - y_pred", "d * d"],)"
      R"("optimizer": "sgd"})"
      "\tmodel.layer1.name=a",
      R"({"data": {"train": "t", "preprocess": ["x = x"]}, "models": {"m": [{"type": "lambda", "expr": "input"}]},)"
      R"json("step": ["a = m(x)", {"minimize": "a", "model": "m", "optimizer": "adam", "every": 2}]})json"
      "\tdata.validation={\"x\": \"v\"}"};
}

void read_config(std::string_view input) {
  const size_t tab = input.find('\t');
  Config config(input.substr(0, tab), "input", "/folder");
  if (tab != std::string_view::npos) config = config.with(input.substr(tab + 1));
  RunSpec(config).config.text_for("/other");
}

const FuzzTarget kConfigTarget("config", config_seeds, read_config);

}  // namespace
}  // namespace tapdbg
