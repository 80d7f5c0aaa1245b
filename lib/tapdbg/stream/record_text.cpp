#include "tapdbg/stream/record_text.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "tapdbg/json/json_line.h"
#include "tapdbg/json/number_text.h"

namespace tapdbg {
namespace {

[[gnu::always_inline]] inline char* put(char* out, std::string_view text) {
  std::memcpy(out, text.data(), text.size());
  return out + text.size();
}

// Subnormals go by hand, since threads may differ in whether the processor flushes them.
char* write_statistic(char* out, double value) {
  if (std::abs(value) < std::numeric_limits<float>::min()) return put(out, "0");
  if (std::abs(value) > std::numeric_limits<float>::max()) return write_double(out, value);
  return write_float(out, static_cast<float>(value));
}

char* write_range(char* out, const Piece& piece) {
  const bool integers = piece.dtype == DType::int64;
  out = put(out, R"({"min":)");
  out = integers ? write_integer(out, piece.least) : write_statistic(out, piece.stats.min);
  out = put(out, R"(,"max":)");
  return integers ? write_integer(out, piece.greatest) : write_statistic(out, piece.stats.max);
}

char* write_integer_list(char* out, std::span<const int64_t> list) {
  *out++ = '[';
  for (const int64_t item : list) out = put(write_integer(out, item), ",");
  return put(out - (list.empty() ? 0 : 1), "]");
}

char* write_stats(char* out, const Piece& piece) {
  const Stats& stats = piece.stats;
  out = put(out, R"(,"stats":)");
  if (stats.finite == 0) {
    out = put(out, R"({"min":null,"max":null,"mean":null,"std":null,"norm":null)");
  } else {
    out = write_range(out, piece);
    out = write_statistic(put(out, R"(,"mean":)"), stats.mean);
    out = write_statistic(put(out, R"(,"std":)"), stats.std);
    out = write_statistic(put(out, R"(,"norm":)"), stats.norm);
  }
  out = write_integer(put(out, R"(,"zeros":)"), stats.zeros);
  out = write_integer(put(out, R"(,"nan":)"), stats.nan);
  return put(write_integer(put(out, R"(,"inf":)"), stats.inf), "}");
}

char* write_histogram(char* out, const Piece& piece, const Histogram& counts) {
  out = put(out, R"(,"hist":)");
  out = piece.stats.finite == 0 ? put(out, R"({"min":null,"max":null)") : write_range(out, piece);
  return put(write_integer_list(put(out, R"(,"counts":)"), counts), "}");
}

char* write_head(char* out, const PieceView& view) {
  const Piece& piece = view.piece;
  out = put(put(out, R"({"type":"tensor","phase":")"), to_string(piece.moment.phase));
  out = write_integer(put(out, R"(","epoch":)"), piece.moment.epoch);
  out = write_integer(put(out, R"(,"step":)"), piece.moment.step);
  if (piece.moment.batch > 0) out = write_integer(put(out, R"(,"batch":)"), piece.moment.batch);
  out = write_json_string(put(out, R"(,"name":)"), view.name);
  out = put(put(out, R"(,"dtype":")"), to_string(piece.dtype));
  out = write_integer_list(put(out, R"(","shape":)"), view.shape);
  if (piece.show.stats) out = write_stats(out, piece);
  if (piece.show.hist) out = write_histogram(out, piece, *view.histogram);
  return piece.show.values ? put(out, R"(,"value":)") : out;
}

// Cells [from, from + count) of the piece, each with a comma after it.
char* write_cells(char* out, const PieceView& view, int64_t from, int64_t count) {
  const TensorView cells{view.piece.dtype, {}, view.elements, view.piece.count};
  if (view.piece.empty) {
    for (int64_t i = 0; i < count; ++i) out = put(out, "[],");
  } else if (cells.dtype == DType::float32) {
    out = write_floats(out, cells.floats().subspan(from, count));
  } else if (cells.dtype == DType::int64) {
    for (const int64_t value : cells.integers().subspan(from, count)) out = put(write_integer(out, value), ",");
  } else {
    for (const float value : cells.floats().subspan(from, count)) out = put(out, value != 0 ? "true," : "false,");
  }
  return out;
}

// One bracket for each list that starts or ends before `cell`.
char* write_brackets(char* out, char bracket, std::span<const int64_t> shape, int64_t cell) {
  int64_t cells_in_list = 1;
  for (size_t axis = shape.size(); axis-- > 0 && cell % (cells_in_list *= shape[axis]) == 0;) *out++ = bracket;
  return out;
}

char* write_values(char* out, const PieceView& view) {
  const Piece& piece = view.piece;
  const std::span<const int64_t> shape(view.shape.begin(), std::find(view.shape.begin(), view.shape.end(), 0));
  const int64_t row = shape.empty() ? 1 : shape.back();
  const int64_t end = piece.first + piece.count;
  for (int64_t cell = piece.first; cell < end;) {
    const int64_t count = std::min(row - cell % row, end - cell);
    out = write_cells(write_brackets(out, '[', shape, cell), view, cell - piece.first, count);
    cell += count;
    out = write_brackets(out - 1, ']', shape, cell);
    if (cell < piece.total) *out++ = ',';
  }
  return out;
}

JsonLine to_record(const FailedCheck& check) {
  JsonLine values;
  for (const auto& [name, value] : check.values) values.add_raw(name, number_json(value));
  return begin_record(check.kind == FailedCheck::Kind::breakpoint ? "break" : "assert", check.moment)
      .add("expr", check.expression)
      .add("index", check.index)
      .add("values", values);
}

JsonLine to_record(const NonFinite& blame) {
  JsonLine line = begin_record("nonfinite", blame.moment);
  line.add("pass", to_string(blame.pass)).add("name", blame.name).add("op", blame.op).add("value", blame.value);
  line.add("index", blame.index).add("inputs", blame.inputs).add_if_present("row", blame.row);
  line.add_if_present("time", blame.time);
  if (blame.source) line.add("source", source_json(*blame.source));
  return add_code(line, blame.code);
}

}  // namespace

Piece whole_piece(const TensorEvent& event) {
  const TensorView& tensor = event.tensor;
  Piece piece{.moment = event.moment, .show = event.show, .dtype = tensor.dtype, .stats = event.stats};
  piece.empty = tensor.size == 0;
  if (tensor.dtype == DType::int64 && !piece.empty) {
    const auto [least, greatest] = std::minmax_element(tensor.integers().begin(), tensor.integers().end());
    piece.least = *least;
    piece.greatest = *greatest;
  }
  if (event.show.values) {
    piece.total = 1;
    for (size_t axis = 0; axis < tensor.shape.size() && tensor.shape[axis] > 0; ++axis)
      piece.total *= tensor.shape[axis];
  }
  piece.count = piece.total;
  return piece;
}

char* write_piece(char* out, const PieceView& view) {
  if (view.piece.first == 0) out = write_head(out, view);
  out = write_values(out, view);
  return view.piece.first + view.piece.count == view.piece.total ? put(out, "}\n") : out;
}

size_t piece_room(const Piece& piece, std::string_view name, size_t rank) {
  constexpr size_t kKeys = 256;
  constexpr size_t kNumbersInHead = 16;
  constexpr size_t kLongestInteger = 20;
  const size_t numbers = kNumbersInHead + rank + (piece.show.hist ? kHistogramBins : 0);
  const size_t cell = (piece.dtype == DType::int64 ? kLongestInteger : kLongestFloat) + 1 + 2 * rank;
  return kKeys + json_string_room(name) + numbers * kNumberRoom + piece.count * cell;
}

std::string values_json(const TensorView& tensor) {
  const Piece piece = whole_piece({.tensor = tensor, .show = {.values = true}});
  std::string text(piece_room(piece, "", tensor.shape.size()), '\0');
  text.resize(write_values(text.data(), {piece, "", tensor.shape, nullptr, tensor.bytes().data()}) - text.data());
  return text;
}

JsonLine begin_record(std::string_view type, const Moment& moment) {
  JsonLine line(type);
  line.add("phase", to_string(moment.phase)).add("epoch", moment.epoch).add("step", moment.step);
  if (moment.batch > 0) line.add("batch", moment.batch);
  return line;
}

JsonLine& add_code(JsonLine& record, const std::shared_ptr<const Code>& code) {
  return code ? record.add("code", JsonLine().add("file", code->file).add("line", code->line)) : record;
}

JsonLine source_json(const Source& source) {
  return JsonLine()
      .add("file", source.file)
      .add_if_present("line", source.line)
      .add_if_present("column", source.column);
}

std::string stop_record(const Stop& stop) {
  return std::visit([](const auto& event) { return to_record(event).str(); }, stop);
}

std::string number_json(double value) {
  std::array<char, kNumberRoom> text;
  char* const out = text.data();
  if (std::abs(value) < 0x1p53 && value == std::floor(value)) return std::to_string(static_cast<int64_t>(value));
  const bool is_float = std::abs(value) <= std::numeric_limits<float>::max() && static_cast<float>(value) == value;
  return {out, is_float ? write_float(out, static_cast<float>(value)) : write_double(out, value)};
}

}  // namespace tapdbg
