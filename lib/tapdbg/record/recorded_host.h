#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tapdbg/lang/host.h"
#include "tapdbg/record/folder.h"
#include "tapdbg/record/result_file.h"

namespace tapdbg {

// Answers calls from a recording, and passes the others to a live host, if there is one. Functions are pure, so a call
// is known by its inputs alone. Results are filed by step all the same, so that only one file's index is in memory.
class RecordedHost : public Host {
 public:
  explicit RecordedHost(std::shared_ptr<Host> live) : live_(std::move(live)) {}

  void read_from(const RecordingFolder& folder, uint64_t id, std::vector<std::string> functions);
  // Writes the shapes that the live host has given so far, and from now on all its answers.
  void record_to(const RecordingFolder& folder, uint64_t id);
  // Results are filed by the number of steps done, which this gives. It may be empty.
  void set_step_counter(std::function<int64_t()> steps_done);
  // One that reads the same recording, but only for the functions that are not live: a fork may change their code.
  std::shared_ptr<Host> for_fork();

  std::vector<std::string> functions() const override;
  bool has_gradient(const std::string& function) override;
  Shape result_shape(const HostCall& call) override;
  Tensor call(const HostCall& call) override;

 private:
  bool is_live(std::string_view function) const;
  bool is_recorded(std::string_view function) const;
  std::optional<Shape> find_shape(std::string_view function, uint64_t key) const;
  void add_shape(uint64_t key, const Shape& shape);
  ResultFile& results(int64_t first_step);
  std::optional<Tensor> search_all_results(uint64_t key);
  [[noreturn]] void reject_unrecorded(std::string_view function, std::string_view what) const;

  std::shared_ptr<Host> live_;
  std::mutex mutex_;
  std::function<int64_t()> steps_done_;
  RecordingFolder folder_;
  uint64_t id_ = 0;
  std::vector<std::string> recorded_functions_;
  bool recording_ = false;
  std::optional<ResultFile> shapes_;  // Also whether a function has a gradient, as the shape [1] or [0].
  std::map<uint64_t, Shape> unwritten_shapes_;
  std::optional<ResultFile> results_;
  int64_t results_from_ = 0;
};

}  // namespace tapdbg
