#include "tapdbg/formats/csv_sample.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <deque>
#include <utility>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/csv_splitter.h"

namespace tapdbg {
namespace {

constexpr size_t kMostSampledRecords = 200;
constexpr size_t kFewestSampledRecords = 20;
constexpr size_t kMostSampledCells = 2 * kMaxColumns;

void refuse_binary(std::string_view head, const std::string& name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kOtherFormats{{
      {"PK\3\4", "a zip archive or a spreadsheet; unzip it, or save it as CSV"},
      {"\xd0\xcf\x11\xe0", "a spreadsheet; save it as CSV"},
      {"PAR1\x15", "a Parquet file; save it as CSV"},
      {"\x89HDF", "an HDF5 file; save its arrays as .npy files"},
      {"BZh91AY", "compressed with bzip2; unpack it, or use gzip"},
      {"\xfd\x37zXZ", "compressed with xz; unpack it, or use gzip"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
  }};
  for (const auto& [magic, what] : kOtherFormats)
    if (head.starts_with(magic)) throw InputError("{}: is {}", name, what);
  head = head.substr(0, 1024);
  if (std::ranges::count_if(head, [](char c) { return c >= 1 && c <= 8; }) > std::ssize(head) / 64 + 1)
    throw InputError("{}: is not text; expected a CSV or TSV file", name);
}

// Excel's first line: sep=;
std::optional<char> declared_separator(std::string_view head) {
  if (head.starts_with('"')) head.remove_prefix(1);
  if (head.size() < 6 || lower_case(head.substr(0, 4)) != "sep=" || !can_separate(head[4])) return std::nullopt;
  return head[5] == '\r' || head[5] == '\n' || head[5] == '"' ? std::optional(head[4]) : std::nullopt;
}

SampledRecord record_of(const CsvSplitter& splitter) {
  SampledRecord record{.line = splitter.line(), .faulty = splitter.fault() != CsvSplitter::Fault::none};
  record.cells.reserve(splitter.cells().size());
  record.kinds.reserve(splitter.cells().size());
  for (const std::string_view cell : splitter.cells()) {
    record.kinds.push_back(kind_of_cell(record.cells.emplace_back(trim_cell(cell))));
    if (!record.cells.back().empty()) record.used = record.cells.size();
  }
  return record;
}

// The width whose records hold the most cells.
size_t likeliest_width(const std::vector<SampledRecord>& records) {
  std::pair<size_t, size_t> best{0, 1};
  size_t tried = 0;
  for (const SampledRecord& candidate : records) {
    if (candidate.used == std::exchange(tried, candidate.used)) continue;
    size_t cells = 0;
    for (const SampledRecord& record : records) cells += record.fits(candidate.used) ? record.used : 0;
    best = std::max(best, {cells, candidate.used});
  }
  return best.second;
}

CsvSample split_sample(const std::string& head, bool whole_file, const std::string& name, char separator) {
  CsvSample sample{.separator = separator};
  CsvSplitter splitter(head, name, separator);
  const bool declared = declared_separator(head).has_value();
  std::deque<SampledRecord> hash_lines;
  size_t cells = 0;
  while (sample.records.size() < kMostSampledRecords && cells < kMostSampledCells && splitter.next()) {
    if (declared && splitter.line() == 1) continue;
    if (splitter.fault() == CsvSplitter::Fault::open_quote && !whole_file && !splitter.starts_with_hash()) break;
    cells += splitter.cells().size();
    if (!splitter.starts_with_hash()) {
      sample.records.push_back(record_of(splitter));
    } else if (sample.records.size() < kFewestSampledRecords) {
      if (hash_lines.size() == kMostSampledRecords) hash_lines.pop_front();
      hash_lines.push_back(record_of(splitter));
    }
  }
  sample.hash_lines.assign(hash_lines.begin(), hash_lines.end());
  // "#ff8800" starts a row, if rows that start so outnumber the others.
  const auto could_be_row = [](const SampledRecord& record) {
    const std::string& first = record.cells[0];
    return first.size() > 1 && first[1] != ' ' && kind_of_cell(first.substr(1)) != CellKind::missing &&
           std::ranges::count(record.kinds, CellKind::number) > 0;
  };
  if (sample.records.size() <= 1 &&
      std::ranges::count_if(sample.hash_lines, could_be_row) > std::ssize(sample.records)) {
    std::ranges::copy_if(sample.hash_lines, std::back_inserter(sample.records), could_be_row);
    std::ranges::sort(sample.records, {}, &SampledRecord::line);
  }
  sample.width = likeliest_width(sample.records);
  return sample;
}

double regularity(const CsvSample& sample) {
  double score = 0;
  for (const SampledRecord& record : sample.records) {
    if (!record.fits(sample.width)) continue;
    const auto texts = static_cast<double>(std::ranges::count(record.kinds, CellKind::text));
    // One column fits any text at all, so only numbers speak for it, and less than they do for several.
    score += sample.width == 1 ? 1 - texts : 2 - texts / static_cast<double>(sample.width);
  }
  return score / static_cast<double>(std::max<size_t>(sample.records.size(), 1));
}

CsvSample best_sample(const std::string& head, bool whole_file, const std::string& name) {
  std::optional<CsvSample> best;
  double best_score = -1;
  for (const char separator : kCsvSeparators) {
    if (head.find(separator) == std::string::npos) continue;
    CsvSample sample = split_sample(head, whole_file, name, separator);
    if (const double score = regularity(sample); score > best_score) {
      best = std::move(sample);
      best_score = score;
    }
  }
  return best ? std::move(*best) : split_sample(head, whole_file, name, ',');
}

}  // namespace

bool can_separate(char c) {
  return c == '\t' || c == ' ' ||
         (std::ispunct(static_cast<unsigned char>(c)) != 0 && c != '"' && c != '#' && c != '-');
}

std::string separator_name(char separator) {
  constexpr std::array<std::string_view, kCsvSeparators.size()> kNames{"tabs", "semicolons", "commas", "bars",
                                                                       "spaces"};
  const size_t index = kCsvSeparators.find(separator);
  return index < kNames.size() ? std::string(kNames.at(index)) : fmt::format("'{}'", separator);
}

CsvSample sample_csv(TextStream stream, std::optional<char> separator) {
  std::string text;
  for (size_t wanted = size_t{32} << 10;; wanted *= 4) {
    bool whole_file = false;
    while (!whole_file && text.size() < wanted)
      whole_file = !stream.append_to(text, std::max<size_t>(text.size(), 8 << 10));
    refuse_binary(text, stream.name());
    // Text without a line break is split as it is once it is past the limit, and refused for that.
    const size_t lines_end = text.find_last_of("\r\n") + 1;
    const bool last_try = whole_file || text.size() > kMaxLineBytes;
    const std::string head = whole_file || text.size() - lines_end > kMaxLineBytes ? text : text.substr(0, lines_end);
    if (!separator) separator = declared_separator(head);
    CsvSample sample = separator ? split_sample(head, whole_file, stream.name(), *separator)
                                 : best_sample(head, whole_file, stream.name());
    if (sample.records.size() < kFewestSampledRecords && !last_try) continue;
    if (sample.records.empty() && !whole_file)
      throw InputError("{}: has no whole row in its first {}; a quote may be left open", stream.name(),
                       format_bytes(kMaxLineBytes));
    return sample;
  }
}

}  // namespace tapdbg
