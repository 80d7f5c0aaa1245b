#include <algorithm>
#include <map>
#include <string>

#include "tapdbg/base/error.h"
#include "tapdbg/graph/arrays.h"

namespace tapdbg {
namespace {

// A tensor with a letter for each axis. The axes that `...` stands for get characters below all letters, the last
// axis the highest, so that they line up from the right as in broadcasting.
struct Lettered {
  Expr value;
  std::string letters;

  int64_t axis(char letter) const { return static_cast<int64_t>(letters.find(letter)); }
  Shape sizes(std::string_view some) const {
    Shape shape;
    for (const char letter : some) shape.push_back(value.shape()[axis(letter)]);
    return shape;
  }
  Expr arranged(std::string_view order) const {
    Axes axes;
    for (const char letter : order) axes.push_back(axis(letter));
    return permute(value, axes);
  }
};

bool has_letter(std::string_view letters, char letter) { return letters.find(letter) != std::string_view::npos; }

std::string letters_in(std::string letters, std::string_view others, bool wanted = true) {
  std::erase_if(letters, [&](char letter) { return has_letter(others, letter) != wanted; });
  return letters;
}

// Replaces the `...` of a term by `count` characters.
std::string without_ellipsis(std::string term, int64_t count) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  for (const char c : term)
    if ((c | 0x20) < 'a' || (c | 0x20) > 'z')
      throw InputError("einsum takes letters and one ... for each operand, separated by commas, and then ->");
  for (int64_t i = 0; dots != std::string::npos && i < count; ++i)
    term.insert(dots, 1, static_cast<char>(kMaxRank - i));
  return term;
}

class Equation {
 public:
  Equation(std::string_view equation, const std::vector<Expr>& operands) {
    std::string text(equation);
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string inputs = text.substr(0, arrow) + ',';
    if (std::ranges::count(inputs, ',') != std::ssize(operands))
      throw InputError("the equation has {} operands, but {} are given", std::ranges::count(inputs, ','),
                       operands.size());
    size_t begin = 0;
    for (const Expr operand : operands) {
      const size_t comma = inputs.find(',', begin);
      add_term(inputs.substr(begin, comma - begin), to_float(operand));
      begin = comma + 1;
    }
    read_output(arrow == std::string::npos ? implicit_output(inputs) : text.substr(arrow + 2));
  }

  Expr result() const {
    Lettered product = reduced(terms_[0], output_ + letters_from(1));
    for (size_t i = 1; i < terms_.size(); ++i) {
      const std::string kept = output_ + letters_from(i + 1);
      product = contracted(product, reduced(terms_[i], kept + product.letters), kept);
    }
    return product.arranged(output_);
  }

 private:
  void add_term(const std::string& term, Expr operand) {
    const int64_t unnamed = operand.rank() - std::ssize(without_ellipsis(term, 0));
    const std::string letters = without_ellipsis(term, unnamed);
    if (std::ssize(letters) != operand.rank())
      throw InputError("the letters '{:.40}' do not fit the shape {}", term, to_string(operand.shape()));
    unnamed_ = std::max(unnamed_, unnamed);
    for (size_t axis = 0; axis < letters.size(); ++axis) {
      const int64_t size = operand.shape()[axis];
      int64_t& known = sizes_.try_emplace(letters[axis], 1).first->second;
      if (known == 1) known = size;
      if ((size != known && size != 1) || size != operand.shape()[letters.find(letters[axis])])
        throw InputError("axis {} of '{}', in the shape {}, has the size {} elsewhere", axis, term,
                         to_string(operand.shape()), known);
    }
    terms_.push_back({operand, letters});
  }

  // As in NumPy: the letters that occur once, in the order of the alphabet.
  std::string implicit_output(const std::string& inputs) const {
    std::string output = "...";
    for (const auto& [letter, size] : sizes_)
      if (std::ranges::count(inputs, letter) == 1) output += letter;
    return output;
  }

  void read_output(const std::string& term) {
    if (unnamed_ > 0 && term.find("...") == std::string::npos)
      throw InputError("the result of the equation needs a ... too");
    output_ = without_ellipsis(term, unnamed_);
    for (const char letter : output_)
      if (!sizes_.contains(letter) || std::ranges::count(output_, letter) > 1)
        throw InputError("the letter '{}' of the result must occur there once, and in an operand", letter);
  }

  std::string letters_from(size_t first) const {
    std::string letters;
    for (size_t i = first; i < terms_.size(); ++i) letters += terms_[i].letters;
    return letters;
  }

  // Takes the diagonals of repeated letters, broadcasts, and sums over the letters that are not kept.
  Lettered reduced(Lettered term, const std::string& kept) const {
    for (size_t i = 0; i < term.letters.size();) {
      const char letter = term.letters[i];
      const size_t again = term.letters.find(letter, i + 1);
      if (again == std::string::npos) {
        ++i;
        continue;
      }
      term.value = diagonal(term.value, 0, static_cast<int64_t>(i), static_cast<int64_t>(again));
      term.letters.erase(again, 1).erase(i, 1).push_back(letter);
    }
    Shape shape;
    Axes summed;
    for (const char letter : term.letters) {
      shape.push_back(sizes_.at(letter));
      if (!has_letter(kept, letter)) summed.push_back(term.axis(letter));
    }
    return {sum(broadcast_to(term.value, shape), summed), letters_in(term.letters, kept)};
  }

  static Lettered contracted(const Lettered& a, const Lettered& b, const std::string& kept) {
    const std::string shared = letters_in(a.letters, b.letters);
    const std::string batch = letters_in(shared, kept);
    const std::string depth = letters_in(shared, kept, false);
    const std::string rows = letters_in(a.letters, shared, false);
    const std::string columns = letters_in(b.letters, shared, false);
    const auto matrices = [&](const Lettered& term, const std::string& first, const std::string& second) {
      Shape shape{element_count(term.sizes(first)), element_count(term.sizes(second))};
      if (!batch.empty()) shape.insert(shape.begin(), element_count(term.sizes(batch)));
      return reshape(term.arranged(batch + first + second), shape);
    };
    // The product reads an operand either way round, so the one that moves its last axis least is chosen.
    const bool transpose_a = !depth.empty() && !rows.empty() && a.letters.back() == rows.back();
    const bool transpose_b = !depth.empty() && b.letters.back() == depth.back();
    const Expr left = transpose_a ? matrices(a, depth, rows) : matrices(a, rows, depth);
    const Expr right = transpose_b ? matrices(b, columns, depth) : matrices(b, depth, columns);
    Shape shape = a.sizes(batch + rows);
    for (const int64_t size : b.sizes(columns)) shape.push_back(size);
    const Expr product = depth.empty() ? left * right : matmul_transposed(left, transpose_a, right, transpose_b);
    return {reshape(product, shape), batch + rows + columns};
  }

  std::vector<Lettered> terms_;
  std::map<char, int64_t> sizes_;
  int64_t unnamed_ = 0;  // How many axes `...` stands for.
  std::string output_;
};

}  // namespace

Expr einsum(std::string_view equation, const std::vector<Expr>& operands) {
  constexpr size_t kMostOperands = 32;
  if (operands.size() > kMostOperands) throw InputError("einsum takes at most {} operands", kMostOperands);
  return Equation(equation, operands).result();
}

}  // namespace tapdbg
