#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "tapdbg/align/forward_pass.h"

// A weight's name and shape say little about its job. So its elements are followed through transposes, slices and the
// like to the node where they first meet data, and are put in the order in which that node takes them.
namespace tapdbg::align {

inline constexpr size_t kNone = SIZE_MAX;

// An output of a kernel: a neuron, a filter, or a column of an embedding.
struct Unit {
  size_t part = kNone;  // None for what no kernel has made.
  int64_t index = 0;

  auto operator<=>(const Unit&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the default.
};

// Elements of a weight that have one job. A weight has several parts if its results go separate ways, as those of the
// gates of an LSTM do, or the queries, keys and values of one projection.
struct WeightPart {
  enum class Use : uint8_t { kernel, table, scale, offset, mean, variance, other };

  Use use = Use::other;
  size_t weight = 0;
  int64_t units = 1;              // Only kernels and tables have more.
  std::vector<int64_t> elements;  // For each term, that of each unit.
  std::vector<Unit> terms;        // What each term meets. A convolution's order is fixed, so it has just the first.
  Expr site;                      // Where it meets that. Nothing if that is not known.
  Expr input;
  Expr end;  // The first node that does more with the result than to add and move it.

  bool has_units() const { return use == Use::kernel || use == Use::table; }
  size_t after() const { return terms.empty() ? kNone : terms[0].part; }
};

class WeightParts {
 public:
  // The pass must hold all its values. The weights in `whole` are not divided.
  explicit WeightParts(const ForwardPass& pass, std::set<size_t> whole = {});

  const ForwardPass& pass() const { return pass_; }
  const std::vector<WeightPart>& all() const { return parts_; }  // In the order of their sites.
  const WeightPart& operator[](size_t part) const { return parts_[part]; }
  size_t size() const { return parts_.size(); }

  // How many kernels lie on the longest way to a node.
  int depth(Expr node) const { return facts_[pass_.position(node)].depth; }
  // The unit that an element comes from, by way of activations, pooling, normalization and changes of layout.
  Unit unit_of(Expr node, int64_t element) const;
  // Those of the first sample. None unless the batch is the first axis.
  std::vector<Unit> units_of_sample(Expr node) const;

 private:
  struct Facts {
    std::vector<size_t> weights;  // If it is computed from these alone, element by element.
    int depth = 0;
    std::optional<size_t> kernel;  // Which input is one.
  };
  // An element of a weight, and what was done to it on the way.
  struct Traced {
    int64_t element = -1;
    bool rooted = false;
    bool negated = false;
  };
  struct Group {
    std::vector<int64_t> columns;
    Expr end;
  };
  using ColumnOf = std::function<int64_t(int64_t)>;

  const Facts& facts(Expr node) const { return facts_[pass_.position(node)]; }
  bool is_data(Expr node) const { return pass_.follows_source(node) || depth(node) > 0; }
  void study(Expr node);
  std::optional<size_t> kernel_of(Expr node) const;
  size_t main_weight(Expr node) const;
  Traced trace(Expr node, int64_t element, std::optional<size_t> weight) const;
  std::vector<Group> groups(Expr site, size_t weight, int64_t columns, const ColumnOf& column_of) const;
  void add_kernel(Expr site, size_t side);
  void add_vector(Expr site, size_t side, size_t data_side, size_t weight);
  WeightPart::Use use_of_vector(Expr site, size_t side, size_t weight, const Traced& traced);
  void add(WeightPart part);
  void add_the_rest();

  const ForwardPass& pass_;
  std::set<size_t> whole_;
  std::vector<Facts> facts_;
  std::vector<WeightPart> parts_;
  std::vector<bool> claimed_;
  std::unordered_map<int64_t, Unit> units_;  // By the element of their first term.
  int64_t statistics_ = 0;
};

}  // namespace tapdbg::align
