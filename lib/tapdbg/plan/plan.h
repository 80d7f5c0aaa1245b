#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tapdbg/graph/graph.h"

namespace tapdbg {

struct Kernel;
class ThreadPool;

// A new value for the tensor behind an input node.
struct Update {
  Expr target;
  Expr value;
};

struct PlanRequest {
  std::vector<Expr> outputs;
  std::vector<Update> updates;                     // Every node reads the values from before them.
  std::vector<Expr> checked;                       // run() says whether these are all finite.
  std::vector<std::pair<Expr, TensorView>> given;  // Nodes that were computed elsewhere, in padded memory.
  bool fused = true;
};

// The part of a graph that a request needs, as a flat list of kernels over one block of memory. Repeated work is done
// once, work on constants when compiling, and neighbouring element-wise work in one loop. None of that moves a bit.
class Plan {
 public:
  explicit Plan(const PlanRequest& request);
  Plan(Plan&& other) noexcept;
  Plan& operator=(Plan&& other) noexcept;
  ~Plan();

  // Allocates nothing. Returns whether the checked values were finite; the updates are made either way.
  bool run(ThreadPool& pool);
  // Whether it is large enough to be split among threads.
  bool is_parallel() const { return parallel_; }

  // In the order of the request. They hold their values until the next run.
  const std::vector<TensorView>& outputs() const { return outputs_; }

  struct KernelSummary {
    Expr result;
    std::vector<std::string> operations;
    bool shared = false;  // Among threads, if there are several.
  };
  std::vector<KernelSummary> describe() const;

 private:
  struct Copy {
    void* to;
    const void* from;
    size_t bytes;
  };
  class Builder;

  Buffer arena_;
  std::vector<Copy> before_;  // Outputs that an update would overwrite.
  std::vector<Kernel> kernels_;
  std::vector<Copy> after_;  // Updates that could not be made in place.
  std::vector<TensorView> outputs_;
  bool parallel_ = false;
};

// The value of one node, computed on the spot.
Tensor evaluate(Expr a);

// Whether a node has the same value at every step.
bool is_constant(Expr a);

}  // namespace tapdbg
