#include "tapdbg/config/config.h"

#include <catch2/catch.hpp>
#include <functional>
#include <string>

#include "tapdbg/base/error.h"
#include "tapdbg/config/catalog.h"

namespace tapdbg {
namespace {

using Catch::Contains;

std::string after_set(std::string_view json, std::string_view assignment) {
  return json_of(Config(json, "test", "/base").with(assignment).root().json());
}

std::string place_of_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return std::string(error.place());
  }
  return "no error";
}

struct Brush {
  int64_t width;
  std::string type;
};

Brush read_brush(Options& options) { return {options.integer("width", std::nullopt, 1, 9)}; }
Brush read_pen(Options& options) { return {options.integer("width", 1, 1, 9)}; }

const Catalog<Brush>& brushes() {
  static const Catalog<Brush> catalog("brush", {{{"flat_brush"}, read_brush}, {{"pen", "biro"}, read_pen}});
  return catalog;
}

}  // namespace

TEST_CASE("--set reaches into objects, short forms and lists of layers") {
  CHECK(after_set(R"({"optimizer":"adam"})", "optimizer.beta_1=0.5") ==
        R"({"optimizer":{"type":"adam","beta_1":0.5}})");
  CHECK(after_set("{}", "loss=mse") == R"({"loss":"mse"})");
  const std::string_view model = R"({"model":[{"units":1},{"name":"top","units":2}]})";
  CHECK(after_set(model, "model.top.units=5") == after_set(model, "model.layer2.units=5"));
  CHECK(after_set(model, "model.layer1=null") == R"({"model":[{"name":"top","units":2}]})");
  CHECK_THROWS_WITH(after_set(model, "model.tip.units=5"), Contains("top"));
  CHECK_THROWS_AS(after_set(model, "model"), InputError);
}

TEST_CASE("paths are kept absolute, and written relative to the new file") {
  const Config config(R"({"data":{"train":"rows/a.csv"}})", "test", "/no-such/base");
  CHECK_THAT(json_of(config.root().json()), Contains("\"/no-such/base/rows/a.csv\""));
  CHECK_THAT(config.text_for("/no-such/other"), Contains("\"../base/rows/a.csv\""));
}

TEST_CASE("a kind answers to any of its spellings, and keeps its own") {
  CHECK(brushes().read(Setting::parse(R"("Biro")", "tool")).type == "pen");
  const Brush brush = brushes().read(Setting::parse(R"({"type":"FlatBrush","width":4})", "tool"));
  CHECK(brush.type == "flat_brush");
  CHECK(brush.width == 4);
  CHECK(brushes().option_names(1) == std::vector<std::string>{"width"});
}

TEST_CASE("an error in an option has its key as its place") {
  const auto [json, place] = GENERATE(table<std::string, std::string>({
      {R"({"type":"pen","width":10})", "tool.width"},
      {R"({"type":"pen","width":1.5})", "tool.width"},
      {R"({"type":"flat_brush"})", "tool.width"},
      {R"({"type":"flat_brush","widht":2})", "tool.widht"},
      {R"({"type":"pin"})", "tool.type"},
      {"3", "tool"},
      {R"({"type":"pen","width":null})", "no error"},
  }));
  CHECK(place_of_error([text = json] { brushes().read(Setting::parse(text, "tool")); }) == place);
}

}  // namespace tapdbg
