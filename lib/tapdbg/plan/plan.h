#pragma once

#include <functional>
#include <memory>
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

// A look at a value as soon as it is made, so that it need not be kept.
struct Measurement {
  Expr value;
  std::function<void(const TensorView&)> take;
};

// Memory for the values that a plan needs only while it runs. Plans that run one at a time can share it.
struct Workspace {
  Buffer buffer{0};
  size_t size = 0;
};

struct PlanRequest {
  std::vector<Expr> outputs;
  std::vector<Update> updates;                     // Every node reads the values from before them.
  std::vector<Expr> checked;                       // run() says whether these are all finite.
  std::vector<std::pair<Expr, TensorView>> given;  // Nodes that were computed elsewhere, in padded memory.
  bool fused = true;
  std::vector<Measurement> measured;
  std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>();
};

// The part of a graph that a request needs, as a flat list of kernels over memory that is laid out in advance. Repeated
// work is done once, work on constants when compiling, and neighbouring element-wise work in one loop. None of that
// moves a bit.
class Plan {
 public:
  explicit Plan(PlanRequest request);
  Plan(Plan&& other) noexcept;
  Plan& operator=(Plan&& other) noexcept;
  ~Plan();

  // Returns whether the checked values were finite; the updates are made either way. It allocates nothing, unless a
  // larger plan has moved the workspace since the last time.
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
  struct Pause {
    size_t kernels_before;
    size_t measurement;
    TensorView values;
  };
  class Builder;

  PlanRequest request_;
  const std::byte* workspace_ = nullptr;  // Where it was when the kernels were made.
  size_t workspace_size_ = 0;
  Buffer kept_;
  std::vector<Copy> before_;  // Outputs that an update would overwrite.
  std::vector<Kernel> kernels_;
  std::vector<Copy> after_;    // Updates that could not be made in place.
  std::vector<Pause> pauses_;  // In order.
  std::vector<TensorView> outputs_;
  bool parallel_ = false;
};

// The value of one node, computed on the spot.
Tensor evaluate(Expr a);

// Whether a node has the same value at every step.
bool is_constant(Expr a);

}  // namespace tapdbg
