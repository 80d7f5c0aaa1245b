#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tapdbg/graph/graph.h"

namespace tapdbg {

// What a part of an expression stands for while it is compiled. Only tensors reach the graph.
struct Value {
  enum class Kind : uint8_t {
    none,
    tensor,
    text,
    list,   // Written in brackets. It is a tensor too, if its items stack.
    tuple,  // The results of a function, or a shape. As in Python, + joins it to a list.
  };

  Value() = default;
  Value(Expr value) : kind(Kind::tensor), tensor(value) {}
  static Value of_text(std::string content);
  static Value tuple(const std::vector<Expr>& parts, std::vector<std::string> names = {});
  static Value of_shape(Graph& graph, const Shape& shape);

  bool has_items() const { return kind == Kind::list || kind == Kind::tuple; }
  // Sets `tensor`, if there are items and they stack.
  void stack_items(Graph& graph);
  // The tensor that this is, or else an error.
  Expr as_tensor(Graph& graph) const;

  Kind kind = Kind::none;
  Expr tensor;
  std::string text;
  std::vector<Value> items;
  std::vector<std::string> item_names;  // As in `top_k(x, 3).indices`.
};

// The elements of a tensor that must be known while the graph is built.
std::vector<double> constant_values(Expr a);
bool is_known(Expr a);
int64_t whole_number(double value);

}  // namespace tapdbg
