#include "tapdbg/record/recorded_host.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/hash.h"
#include "tapdbg/record/encoding.h"

namespace tapdbg {
namespace {

constexpr int64_t kStepsPerResultFile = 1024;
constexpr int64_t kAnyBatchSize = -1;

enum class Request : uint8_t { result, shape, shape_for_any_batch, has_gradient };

std::optional<int64_t> batch_size_of(const HostCall& call) {
  return call.inputs.empty() || call.inputs[0].shape.empty() ? std::nullopt : std::optional(call.inputs[0].shape[0]);
}

uint64_t key_of(Request request, const HostCall& call) {
  std::string bytes;
  put_number(bytes, static_cast<uint64_t>(request));
  put_text(bytes, call.function);
  put_number(bytes, call.gradient_for ? *call.gradient_for + 1 : 0);
  for (const TensorView& input : call.inputs) {
    if (request == Request::shape_for_any_batch && !input.shape.empty() && input.shape[0] == batch_size_of(call)) {
      put_number(bytes, input.shape.size());
      for (const int64_t size : input.shape.subspan(1)) put_number(bytes, size);
    } else {
      put_tensor(bytes, input);
    }
  }
  return hash_text(bytes);
}

Shape with_first_size(Shape shape, std::optional<int64_t> from, std::optional<int64_t> to) {
  if (!shape.empty() && shape[0] == from && to) shape[0] = *to;
  return shape;
}

}  // namespace

void RecordedHost::read_from(const RecordingFolder& folder, uint64_t id, std::vector<std::string> functions) {
  folder_ = folder;
  id_ = id;
  recorded_functions_ = std::move(functions);
  shapes_.emplace(folder_.host() + "/shapes", id_);
  results_.reset();
}

void RecordedHost::record_to(const RecordingFolder& folder, uint64_t id) {
  make_folder(folder.host());
  read_from(folder, id, functions());
  recording_ = true;
  for (const auto& [key, shape] : unwritten_shapes_) add_shape(key, shape);
  unwritten_shapes_.clear();
}

void RecordedHost::set_step_counter(std::function<int64_t()> steps_done) {
  const std::scoped_lock lock(mutex_);
  steps_done_ = std::move(steps_done);
}

std::shared_ptr<Host> RecordedHost::for_fork() {
  std::vector<std::string> only_recorded = recorded_functions_;
  std::erase_if(only_recorded, [this](const std::string& function) { return is_live(function); });
  if (only_recorded.empty()) return live_;
  auto host = std::make_shared<RecordedHost>(live_);
  host->read_from(folder_, id_, std::move(only_recorded));
  return host;
}

std::vector<std::string> RecordedHost::functions() const {
  std::vector<std::string> all = live_ ? live_->functions() : std::vector<std::string>();
  for (const std::string& function : recorded_functions_)
    if (!is_live(function)) all.push_back(function);
  return all;
}

bool RecordedHost::is_live(std::string_view function) const {
  return live_ && std::ranges::count(live_->functions(), function) > 0;
}

bool RecordedHost::is_recorded(std::string_view function) const {
  return std::ranges::count(recorded_functions_, function) > 0;
}

std::optional<Shape> RecordedHost::find_shape(std::string_view function, uint64_t key) const {
  std::optional<Tensor> stored = is_recorded(function) ? shapes_->find(key) : std::nullopt;
  if (!stored) return std::nullopt;
  if (stored->dtype() != DType::int64) reject_damaged(shapes_->path(), "a shape is not made of integers");
  return Shape(stored->integers().begin(), stored->integers().end());
}

void RecordedHost::add_shape(uint64_t key, const Shape& shape) {
  if (!recording_) {
    unwritten_shapes_.emplace(key, shape);
    return;
  }
  Tensor tensor({std::ssize(shape)}, DType::int64);
  std::ranges::copy(shape, tensor.integers().begin());
  shapes_->add(key, tensor.view());
}

void RecordedHost::reject_unrecorded(std::string_view function, std::string_view what) const {
  std::string damage;
  for (const std::optional<ResultFile>* file : {&shapes_, &results_})
    if (*file && (*file)->is_cut_short()) damage = fmt::format(" ({} is cut short)", (*file)->path());
  throw InputError(
      "{0}: does not hold {1} of the host function {2}{3}; give it again with --function {2}=FILE.py:FUNCTION",
      folder_.path, what, function, damage);
}

bool RecordedHost::has_gradient(const std::string& function) {
  const std::scoped_lock lock(mutex_);
  const uint64_t key = key_of(Request::has_gradient, {function});
  if (!is_live(function)) {
    const std::optional<Shape> stored = find_shape(function, key);
    if (!stored) reject_unrecorded(function, "the gradient");
    return *stored == Shape{1};
  }
  const bool answer = find_shape(function, key) == Shape{1} || live_->has_gradient(function);
  add_shape(key, {answer ? 1 : 0});
  return answer;
}

Shape RecordedHost::result_shape(const HostCall& call) {
  const std::scoped_lock lock(mutex_);
  const uint64_t key = key_of(Request::shape, call);
  const uint64_t any_batch_key = key_of(Request::shape_for_any_batch, call);
  if (std::optional<Shape> shape = find_shape(call.function, key)) return *shape;
  if (is_live(call.function)) {
    Shape shape = live_->result_shape(call);
    add_shape(key, shape);
    add_shape(any_batch_key, with_first_size(shape, batch_size_of(call), kAnyBatchSize));
    return shape;
  }
  // No result for this batch size was recorded, so the shape serves only to build a graph whose other parts are wanted.
  const std::optional<Shape> shape = find_shape(call.function, any_batch_key);
  if (!shape) reject_unrecorded(call.function, "this call");
  return with_first_size(*shape, kAnyBatchSize, batch_size_of(call));
}

ResultFile& RecordedHost::results(int64_t first_step) {
  if (!results_ || results_from_ != first_step) results_.emplace(fmt::format("{}/{}", folder_.host(), first_step), id_);
  results_from_ = first_step;
  return *results_;
}

std::optional<Tensor> RecordedHost::search_all_results(uint64_t key) {
  std::vector<int64_t> files = numbered_files(folder_.host());
  std::rotate(files.begin(), std::ranges::upper_bound(files, results_from_), files.end());
  for (const int64_t first_step : files)
    if (std::optional<Tensor> result = results(first_step).find(key)) return result;
  return std::nullopt;
}

Tensor RecordedHost::call(const HostCall& call) {
  if (!is_recorded(call.function)) return live_->call(call);
  const std::scoped_lock lock(mutex_);
  const uint64_t key = key_of(Request::result, call);
  ResultFile& file = results(steps_done_ ? steps_done_() / kStepsPerResultFile * kStepsPerResultFile : results_from_);
  std::optional<Tensor> result = file.find(key);
  if (!result && is_live(call.function)) {
    result = live_->call(call);
    if (recording_) file.add(key, result->view());
  }
  if (!result) result = search_all_results(key);
  if (!result) reject_unrecorded(call.function, "this call");
  if (result->dtype() != DType::float32) reject_damaged(results_->path(), "a result is not made of floats");
  return std::move(*result);
}

}  // namespace tapdbg
