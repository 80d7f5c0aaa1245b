#include "tapdbg/sinks/outputs.h"

#include <unistd.h>

#include <algorithm>
#include <exception>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/sinks/sinks.h"
#include "tapdbg/terminal/explain.h"
#include "tapdbg/terminal/screen.h"

namespace tapdbg {
namespace {

class AllOutputs : public Sink {
 public:
  explicit AllOutputs(const OutputOptions& options) : debug_command_(options.debug_command) {
    const bool text = wants_text(options.format);
    const std::optional<std::string> file = options.out == "-" ? std::nullopt : options.out;
    if (file) {
      refuse_overwriting(*file, options.inputs);
      require_writable(*file);
    }
    if (options.npy) sinks_.push_back(open_npy_sink(*options.npy, options.inputs));
    if (options.tensorboard) sinks_.push_back(open_tensorboard_sink(*options.tensorboard));
    // Last, since it empties the file, and a mistake in another flag should cost nothing.
    if (options.out) sinks_.push_back(open_jsonl_sink(file));
    if (sinks_.empty()) sinks_.push_back(text ? open_text_sink() : open_jsonl_sink({}));
  }

  void write(const TensorEvent& event) override {
    for (const auto& sink : sinks_) sink->write(event);
  }

  void write(const Stop& stop) override {
    const std::exception_ptr failure = try_each([&](Sink& sink) {
      sink.write(stop);
      sink.flush();
    });
    const int64_t step = moment_of(stop).step;
    const std::string command = debug_command_ ? debug_command_(step) : "";
    write_to_standard_error(explain_stop(stop, command, Screen::of(STDERR_FILENO)));
    if (failure) std::rethrow_exception(failure);
  }

  void flush() override {
    if (const std::exception_ptr failure = try_each([](Sink& sink) { sink.flush(); })) std::rethrow_exception(failure);
  }

  void lend_pool(ThreadPool* pool) override {
    for (const auto& sink : sinks_) sink->lend_pool(pool);
  }

  bool closed() const override {
    return std::all_of(sinks_.begin(), sinks_.end(), [](const auto& sink) { return sink->closed(); });
  }

 private:
  // One full disk does not keep the other outputs from ending well. Returns the first failure.
  std::exception_ptr try_each(const std::function<void(Sink&)>& action) {
    std::exception_ptr failure;
    for (const auto& sink : sinks_) {
      try {
        action(*sink);
      } catch (const EnvironmentError&) {
        if (!failure) failure = std::current_exception();
      }
    }
    return failure;
  }

  std::function<std::string(int64_t)> debug_command_;
  std::vector<std::unique_ptr<Sink>> sinks_;
};

}  // namespace

std::unique_ptr<Sink> open_outputs(const OutputOptions& options) { return std::make_unique<AllOutputs>(options); }

SinkNeeds needs_of(const OutputOptions& options) {
  if (options.npy || options.tensorboard) return SinkNeeds::values;
  return !options.out && wants_text(options.format) ? SinkNeeds::outline : SinkNeeds::stats;
}

bool wants_text(const std::optional<std::string>& format) {
  if (format && format != "text" && format != "jsonl")
    throw InputError("--format: found '{}'; expected text or jsonl", *format);
  return format ? format == "text" : isatty(STDOUT_FILENO) == 1;
}

}  // namespace tapdbg
