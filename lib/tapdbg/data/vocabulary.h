#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tapdbg/formats/csv_cell.h"

namespace tapdbg {

inline constexpr size_t kMaxCategories = 100'000;

// The texts of one column, numbered as they first appear, so that one pass over a file is enough. Spellings of one
// value ("1" and "1.0", "TRUE" and "true", composed accents or not) share a number.
class Vocabulary {
 public:
  // What a row stores for a text that data.unknown lets through.
  static constexpr int32_t kUnknown = -1;

  // Closed, and in this order. Errors start with `key`.
  static Vocabulary listed(const std::vector<std::string>& texts, const std::string& key);

  // Empty if the text is new, and the vocabulary is closed or full.
  std::optional<int32_t> number_of(std::string_view cell, NumberStyle style);
  // Takes no more texts, and from then on never changes.
  void close() { closed_ = true; }
  bool closed() const { return closed_; }
  bool is_listed() const { return listed_; }

  // For each number, its place in sorted order: by value if all the texts are numbers, else bytewise.
  // A listed vocabulary counts as sorted.
  std::vector<int32_t> ranks() const;
  std::vector<std::string> sorted() const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  std::unordered_map<std::string, int32_t, Hash, std::equal_to<>> numbers_;  // Of every spelling seen.
  std::vector<std::string> texts_;
  bool closed_ = false;
  bool listed_ = false;
};

}  // namespace tapdbg
