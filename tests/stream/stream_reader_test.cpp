#include "tapdbg/stream/stream_reader.h"

#include <catch2/catch.hpp>
#include <cmath>

#include "support/scratch.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {
namespace {

std::string reading_error(const std::string& content) {
  const Scratch scratch;
  try {
    for (StreamReader reader(scratch.write("s", content)); reader.next() != nullptr;) continue;
  } catch (const InputError& error) {
    return std::string(error.what()).substr(scratch.path("").size());
  }
  return "";
}

TEST_CASE("the records that end a run are read back") {
  const Scratch scratch;
  const std::string lines =
      stop_record(FailedCheck{{}, {Phase::probe, 2, 8}, "a > b", {1}, {{"a", 0.1F}, {"b", 16777217}, {"c", NAN}}}) +
      stop_record(NonFinite{{}, Pass::data, "x", "read", NAN, {1, 2}, {1e-3F}, 5, Source{"a.csv", 7, "age"}});
  StreamReader reader(scratch.write("s", lines));
  CHECK(reader.next() == nullptr);
  REQUIRE(reader.stops().size() == 2);
  CHECK(stop_record(reader.stops()[0]) + stop_record(reader.stops()[1]) == lines);
}

TEST_CASE("a stream may have passed through other programs") {
  const Scratch scratch;
  StreamReader reader(scratch.write("s",
                                    "{\"type\":\"future\",\"value\":{\"a\":[\"]\"]}}\r\n\n"
                                    R"({ "value": [[1, NaN], [-Infinity, 2e0]], "new": {}, "step": 4, )"
                                    R"("name": "\ud83d\ude00\u00e9", "type": "tensor" })"));
  const TensorEvent* event = reader.next();
  REQUIRE(event != nullptr);
  CHECK(event->name == "😀é");
  CHECK(to_string(event->tensor.shape) == "[2, 2]");
  CHECK((std::isnan(event->tensor.at(1)) && event->tensor.at(2) == -INFINITY && event->tensor.at(3) == 2));
  CHECK_FALSE(event->show.stats);
  CHECK(reader.place() == scratch.path("s:3"));
  CHECK(reader.next() == nullptr);
}

TEST_CASE("a bad line is named") {
  const std::string head = R"({"type":"tensor","step":1,"name":"a",)";
  CHECK(reading_error("\na,b\n") == "s:2: found 'a,b'; expected a record: one JSON object on each line");
  CHECK(reading_error(head + "\"shape\":[3],\"value\":[1,2]}\n") ==
        "s:1: value: found a list of 2; expected 3, as the shape says");
  CHECK(reading_error(head + "\"value\":[1,\"2\"]}\n") == "s:1: value: found '\"2\"'; expected a number");
  CHECK(reading_error(head + "\"value\":1} {}\n") == "s:1: found '{}'; expected nothing more");
  CHECK(reading_error(head + "\"shape\":[1,1],\"value\":[1]}\n") == "s:1: value: found '1'; expected a list");
  CHECK(reading_error(head + "\"stats\":{}}\n") == "s:1: the field 'shape' is missing");
  CHECK(reading_error(std::string(100, '\0')) == "s:1: found binary data; expected lines of text");
  const std::string whole = head + R"("shape":[1,2],"stats":{"min":1},"value":[["NaN",-1e3]],"x":"\u00e9"})";
  for (size_t size = 1; size < whole.size(); ++size)
    REQUIRE_THAT(reading_error(whole.substr(0, size)), Catch::EndsWith("(the last line is unfinished)"));
}

}  // namespace
}  // namespace tapdbg
