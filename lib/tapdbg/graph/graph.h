#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include <span>
#include "tapdbg/base/code.h"
#include "tapdbg/base/numerics.h"
#include "tapdbg/base/phase.h"
#include "tapdbg/base/random.h"
#include "tapdbg/base/tensor.h"

namespace tapdbg {

class Graph;
class Op;
struct Node;

// A value in a graph. Cheap to copy; valid while the graph lives.
class Expr {
 public:
  Expr() = default;
  explicit Expr(Node* node) : node_(node) {}

  Node* operator->() const { return node_; }
  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Expr&) const = default;

  const Shape& shape() const;
  int64_t rank() const { return std::ssize(shape()); }
  int64_t size() const;
  DType dtype() const;
  Graph& graph() const;

 private:
  Node* node_ = nullptr;
};

// What the user wrote that led to a node. All nodes of one written operation share one.
struct Origin {
  Pass pass = Pass::forward;
  std::string name;                  // The named tensor that it belongs to.
  std::string op;                    // "log", "/", "dense".
  std::string excerpt;               // The expression with carets under the operation, if it came from one.
  std::shared_ptr<const Code> code;  // Null unless the config says where in a script it stands.
};

struct Node {
  Graph* graph;
  size_t id;  // Nodes are numbered as they are made, so inputs come first.
  std::shared_ptr<const Op> op;
  std::vector<Expr> inputs;
  Shape shape;
  int64_t size;
  DType dtype;
  std::shared_ptr<const Origin> origin;
  Expr logits;          // On the result of a softmax or a sigmoid: its argument.
  Expr differentiated;  // On a node of a gradient: the node whose rule made it.
  // Set on convolutions, recurrence and attention, and passed on to all that is computed from them. Their long sums are
  // taken in an order that threads can share; others must keep the order of the first release.
  bool sums_by_axis = false;
};

inline const Shape& Expr::shape() const { return node_->shape; }
inline int64_t Expr::size() const { return node_->size; }
inline DType Expr::dtype() const { return node_->dtype; }
inline Graph& Expr::graph() const { return *node_->graph; }

// Whether `a` is computed from any of `inputs`.
bool depends_on(Expr a, std::span<const Expr> inputs);

// A crossentropy that is computed from logits, and so has no gradient for the probabilities that it was given.
struct LogitsShortcut {
  Expr result;
  Expr probabilities;
  Expr from_probabilities;  // The same loss without the shortcut, which gives them a gradient to watch.
};

// Operations on tensors of fixed shapes. Nodes are only ever added, so asking for one more value cannot change another.
class Graph {
 public:
  static constexpr size_t kMaxNodes = 2'000'000;

  // Random draws depend on `seed` and on the int64 scalar in `draw_counter`.
  explicit Graph(uint64_t seed = 0,
                 std::shared_ptr<Tensor> draw_counter = std::make_shared<Tensor>(Shape{}, DType::int64));
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Expr add(std::shared_ptr<const Op> op, std::vector<Expr> inputs, Shape shape, DType dtype = DType::float32);
  size_t size() const { return nodes_.size(); }
  Expr operator[](size_t id) { return Expr(&nodes_[id]); }

  const Origin& origin() const { return *context_.origin; }
  const std::shared_ptr<Tensor>& draw_counter() const { return draw_counter_; }
  // Streams are named after the tensor that draws them, so a draw elsewhere never moves one.
  RandomStream next_stream();

  Numerics numerics;
  std::shared_ptr<const CodeLines> code_lines;
  std::vector<LogitsShortcut> logits_shortcuts;

 private:
  friend class OriginScope;
  struct Draws {
    std::string path;
    int count = 0;
  };
  struct Context {
    std::shared_ptr<const Origin> origin;
    std::shared_ptr<Draws> draws;
    Expr differentiated;
  };

  uint64_t seed_;
  std::shared_ptr<Tensor> draw_counter_;
  std::deque<Node> nodes_;
  Context context_;
};

// Labels the nodes that are made while it lives.
class OriginScope {
 public:
  // The making of a named tensor.
  OriginScope(Graph& graph, Pass pass, const std::string& name, std::string op = "");
  // One operation within it.
  OriginScope(Graph& graph, std::string op, std::string excerpt = "");
  // What stands on one line of a script. Without a line, nothing changes.
  OriginScope(Graph& graph, const std::optional<Code>& code);
  // The gradient rule of a node.
  explicit OriginScope(Expr differentiated);
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope() { graph_.context_ = std::move(outer_); }

 private:
  OriginScope(Graph& graph, Origin origin);

  Graph& graph_;
  Graph::Context outer_;
};

}  // namespace tapdbg
