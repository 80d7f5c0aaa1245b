#include "tapdbg/formats/csv_splitter.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_cell.h"

namespace tapdbg {
namespace {

bool is_line_break(char c) { return c == '\n' || c == '\r'; }

constexpr int kNoMark = 256;

// Passes over a sign, digits and a decimal mark. Up to 15 digits are exact as a double, and so is the power of ten, so
// one division rounds as a full parser does. `number` is left alone for anything longer.
const char* scan_short_decimal(const char* at, int decimal, float& number) {
  static constexpr std::array<double, 16> kPowers{1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                  1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  const uint32_t negative = *at == '-' ? 1 : 0;
  at += negative;
  uint64_t digits = 0;
  const auto take_digits = [&] {
    const char* first = at;
    for (unsigned digit = 0; (digit = static_cast<unsigned char>(*at) - unsigned{'0'}) < 10; ++at)
      digits = digits * 10 + digit;
    return static_cast<size_t>(at - first);
  };
  const size_t whole = take_digits();
  size_t places = 0;
  if (*at == decimal) {
    ++at;
    places = take_digits();
    if (places == 0) return at;
  }
  if (whole + places - 1 >= kPowers.size() - 1) return at;
  const auto size = static_cast<float>(static_cast<double>(static_cast<int64_t>(digits)) / kPowers[places]);
  number = std::bit_cast<float>(std::bit_cast<uint32_t>(size) | negative << 31);
  return at;
}

}  // namespace

CsvSplitter::CsvSplitter(std::string text, std::string name, char separator)
    : name_(std::move(name)), separator_(separator), text_(std::move(text)) {
  text_.push_back('\n');
  for (const unsigned char c : {separator, separator == ' ' ? '\t' : separator, '\n', '\r'}) ends_cell_.at(c) = true;
}

CsvSplitter::CsvSplitter(TextStream stream, char separator) : CsvSplitter("", stream.name(), separator) {
  stream_.emplace(std::move(stream));
}

bool CsvSplitter::next() {
  while (stream_ || position_ + 1 < text_.size()) {
    const size_t start = position_;
    const bool whole = split();
    if ((whole ? position_ : text_.size() - 1) - start > kMaxLineBytes)
      throw InputError("{}:{}: the row is longer than the limit of {}{}", name_, next_line_,
                       format_bytes(kMaxLineBytes),
                       fault_ == Fault::open_quote ? "; it opens a quote that is not closed" : "");
    if (!whole) {
      refill();
      continue;
    }
    line_ = next_line_;
    next_line_ += 1 + inner_line_breaks_;
    undouble_quotes();
    if (count_ > 0 && !std::isnan(numbers_[0])) return true;
    if (fault_ != Fault::none || !std::ranges::all_of(cells(), [](auto cell) { return trim_cell(cell).empty(); }))
      return true;
  }
  return false;
}

void CsvSplitter::refill() {
  constexpr size_t kBlock = size_t{32} << 10;
  text_.pop_back();
  text_.erase(0, position_);
  position_ = 0;
  if (!stream_->append_to(text_, std::max(kBlock, text_.size()))) stream_.reset();
  text_.push_back('\n');
}

const char* CsvSplitter::skip_padding(const char* at) const {
  while (*at == ' ' || (*at == '\t' && separator_ != '\t')) ++at;
  return at;
}

const char* CsvSplitter::cell_end(const char* at) const {
  while (!ends_cell_[static_cast<unsigned char>(*at)]) ++at;
  return at;
}

// Returns false if the record may go on in text that is yet to be read.
bool CsvSplitter::split() {
  with_doubled_quotes_.clear();
  inner_line_breaks_ = 0;
  fault_ = Fault::none;
  const char* at = skip_padding(text_.data() + position_);
  starts_with_hash_ = *at == '#';
  const int decimal = decimal_ == separator_ ? kNoMark : decimal_;
  size_t count = 0;
  for (;; ++at) {
    if (count == numbers_.size()) make_room();
    if (static_cast<unsigned char>(*at) <= '"') {  // One test keeps spaces and quotes off the common path.
      at = skip_padding(at);
      if (separator_ == ' ' && is_line_break(*at)) break;
    }
    float number = NAN;
    if (*at == '"') {
      at = split_quoted(at, count);
    } else {
      const char* start = at;
      at = scan_short_decimal(at, decimal, number);
      if (!ends_cell_[static_cast<unsigned char>(*at)]) {
        number = NAN;
        at = cell_end(at);
      }
      cells_[count] = {start, at};
    }
    numbers_[count++] = number;
    if (is_line_break(*at)) break;
  }
  count_ = count;
  if (stream_ && end() - at < 2) return false;
  if (at[0] == '\r' && at[1] == '\n') ++at;
  position_ = std::min(at + 1, end()) - text_.data();
  return true;
}

void CsvSplitter::make_room() {
  if (cells_.size() == kMaxColumns)
    throw InputError("{}:{}: the row has more columns than the limit of {}", name_, next_line_, kMaxColumns);
  cells_.resize(std::clamp<size_t>(2 * cells_.size(), 16, kMaxColumns));
  numbers_.resize(cells_.size());
}

// Sets the cell that `quote` opens, and returns where it ends.
const char* CsvSplitter::split_quoted(const char* quote, size_t cell) {
  const char* at = quote + 1;
  bool doubled = false;
  for (; at[0] != '"' || at[1] == '"'; ++at) {
    if (*at == '"') {
      doubled = true;
      ++at;
    } else if (at == end() || (starts_with_hash_ && is_line_break(*at))) {  // A comment ends with its line.
      note(Fault::open_quote, cell);
      cells_[cell] = {quote, at};
      return at;
    } else if (*at == '\n' || (*at == '\r' && at[1] != '\n')) {
      ++inner_line_breaks_;
    }
  }
  const char* after = separator_ == ' ' ? at + 1 : skip_padding(at + 1);
  const char* stop = cell_end(after);
  if (stop != after) note(Fault::text_after_quote, cell);
  if (doubled) with_doubled_quotes_.push_back(cell);
  cells_[cell] = {quote + 1, at};
  return stop;
}

void CsvSplitter::note(Fault fault, size_t cell) {
  if (fault_ != Fault::none) return;
  fault_ = fault;
  faulty_cell_ = cell;
}

void CsvSplitter::undouble_quotes() {
  for (const size_t index : with_doubled_quotes_) {
    const std::string_view cell = cells_[index];
    char* out = &text_[cell.data() - text_.data()];
    size_t length = 0;
    for (size_t i = 0; i < cell.size(); ++i) {
      out[length++] = cell[i];
      if (cell[i] == '"') ++i;
    }
    cells_[index] = {out, length};
  }
}

}  // namespace tapdbg
