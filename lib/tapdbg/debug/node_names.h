#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tapdbg/watch/inspection.h"

namespace tapdbg {

// What a user calls the elements of a step's nodes. The time steps of a loop are nodes of their own, and go by the
// name of their series, such as lstm.h.
class NodeNames {
 public:
  explicit NodeNames(const StepGraph& step);

  bool has(Expr node) const { return entries_.contains(node->id); }
  std::optional<std::string> name_of(Expr node) const;
  // In the tensor that has that name.
  Index index_of(Element element) const;
  // The same element in its time step's node, if it is one of a series.
  Element in_its_step(Element element) const;

 private:
  struct Entry {
    std::string name;
    Expr series;  // If the node is one time step of it.
    int64_t time = 0;
  };
  void add_series(const std::string& name, Expr series, std::vector<Expr> steps);

  std::unordered_map<size_t, Entry> entries_;
  std::unordered_map<size_t, std::vector<Expr>> steps_;  // By series.
};

}  // namespace tapdbg
