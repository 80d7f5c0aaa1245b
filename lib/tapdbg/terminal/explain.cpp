#include "tapdbg/terminal/explain.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <array>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/byte_stream.h"
#include "tapdbg/stream/record_text.h"

namespace tapdbg {
namespace {

std::string describe(const Moment& moment) {
  std::string text = fmt::format("step {} (epoch {}", moment.step, moment.epoch);
  if (moment.phase != Phase::train) text += fmt::format(", {}", to_string(moment.phase));
  if (moment.batch > 0) text += fmt::format(" batch {}", moment.batch);
  return text + ")";
}

// The start of a line of a data file. Empty if the file cannot be read a second time, as with a pipe.
std::string line_of_file(const std::string& path, int64_t wanted) {
  constexpr size_t kLongest = 1000;
  struct stat status {};
  if (!embedded_content(path) && (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))) return {};
  std::string text;
  try {
    ByteStream stream = ByteStream::open(path, path);
    std::array<char, 1 << 16> block;
    int64_t line = 1;
    for (size_t count = 0; line <= wanted && (count = stream.read(block)) > 0;) {
      for (const char c : std::span(block).first(count)) {
        line += c == '\n' ? 1 : 0;
        if (line == wanted && text.size() < kLongest) text += c == '\t' ? ' ' : c;
      }
    }
  } catch (const InputError&) {
    return {};
  }
  return std::string(trim(text));
}

class Explanation {
 public:
  explicit Explanation(const Screen& screen) : screen_(screen) {}

  void operator()(const FailedCheck& check) {
    const bool is_break = check.kind == FailedCheck::Kind::breakpoint;
    headline(is_break ? Tint::yellow : Tint::red, is_break ? "break" : "assertion failed", check.moment);
    const std::string where = check.index.empty() ? "" : " at element " + to_string(check.index);
    say(fmt::format("{} is {}{}", check.expression, is_break ? "true" : "false", where));
    for (const auto& [name, value] : check.values) say(fmt::format("  {} = {}", name, unquoted_number(value)));
  }

  void operator()(const NonFinite& blame) {
    const std::string value = unquoted_number(blame.value);
    const std::string element = blame.index.empty() ? "" : " at element " + to_string(blame.index);
    headline(Tint::red, fmt::format("{} in {}", value, blame.name), blame.moment);
    if (blame.pass == Pass::data && blame.inputs.empty()) {
      say(fmt::format("the data holds {}{}", value, element));
    } else if (blame.op == "variable") {
      say(fmt::format("it held {}{} when the step began, from an earlier step or the weights file", value, element));
    } else {
      std::vector<std::string> inputs;
      inputs.reserve(blame.inputs.size());
      for (const float input : blame.inputs) inputs.push_back(unquoted_number(input));
      say(fmt::format("in the {} pass, {}{} gave {}{}{}", to_string(blame.pass),
                      blame.pass == Pass::backward ? "the gradient of " : "", blame.op, value, element,
                      inputs.empty() ? "" : ", from " + join(inputs)));
    }
    if (!blame.excerpt.empty())
      for (const std::string& line : split_at(blame.excerpt, '\n')) quote("  " + line);
    if (blame.code) say("at " + blame.code->quoted());
    if (blame.time) say(fmt::format("at time step {} of the sequence, counted from 0", *blame.time));
    name_sample(blame);
  }

  void say(std::string_view line) { text_ += screen_.line("  " + screen_.safe(line)); }
  const std::string& text() const { return text_; }

 private:
  // Never broken, so that carets stay under what they mark.
  void quote(std::string_view line) { text_ += "  " + screen_.safe(line) + "\n"; }

  void headline(Tint tint, std::string_view what, const Moment& moment) {
    text_ += screen_.line(fmt::format("tapdbg: {} at {}", screen_.paint(tint, screen_.safe(what)), describe(moment)));
  }

  void name_sample(const NonFinite& blame) {
    const std::optional<Source>& source = blame.source;
    if (blame.row || source) say("the sample is " + sample_text(blame.row, source));
    const std::string line = source && source->line ? line_of_file(source->file, *source->line) : "";
    if (!line.empty()) say("  " + screen_.shorten(screen_.safe(line), screen_.width - 5));
  }

  const Screen& screen_;
  std::string text_;
};

}  // namespace

std::string unquoted_number(double value) {
  std::string text = number_json(value);
  std::erase(text, '"');
  return text;
}

std::string sample_text(std::optional<int64_t> row, const std::optional<Source>& source) {
  std::vector<std::string> parts;
  if (row) parts.push_back(fmt::format("row {}", *row));
  if (source) parts.push_back(source->line ? fmt::format("{}:{}", source->file, *source->line) : source->file);
  if (source && source->column) parts.push_back(fmt::format("column {}", *source->column));
  return join(parts);
}

std::string explain_stop(const Stop& stop, std::string_view debug_command, const Screen& screen) {
  Explanation explanation(screen);
  std::visit(explanation, stop);
  if (debug_command.empty()) return explanation.text();
  explanation.say("to look around this step:");
  std::string command = printable(debug_command);  // Neither cut nor escaped further, so that it can be pasted.
  if (const int64_t batch = moment_of(stop).batch; batch > 0) command += fmt::format(" --ex 'batch {}'", batch);
  return explanation.text() + "    " + screen.paint(Tint::bold, command) + "\n";
}

}  // namespace tapdbg
