#include "tapdbg/host/python_host.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/hash.h"
#include "tapdbg/base/interrupt.h"
#include "tapdbg/host/child.h"
#include "tapdbg/lang/syntax.h"

namespace tapdbg {

std::span<const EmbeddedFile> host_files();

namespace {

struct Definition {
  std::string name;
  std::string file;
  std::string python_name;
};

Definition parse_definition(const std::string& text) {
  const size_t equals = text.find('=');
  const size_t colon = text.rfind(':');
  if (equals == std::string::npos || colon == std::string::npos || colon < equals ||
      !is_identifier(text.substr(0, equals)))
    throw InputError("--function: found '{}', expected NAME=FILE.py:FUNCTION, as in cwt=wavelets.py:cwt", text);
  Definition definition{text.substr(0, equals), text.substr(equals + 1, colon - equals - 1), text.substr(colon + 1)};
  if (access(definition.file.c_str(), R_OK) != 0)
    throw InputError("--function: {}: cannot be read: {}", definition.file, std::strerror(errno));
  return definition;
}

// server.py describes the format.
struct Message {
  std::vector<int64_t> integers;
  std::string bytes;
};

class PythonHost : public Host {
 public:
  explicit PythonHost(std::vector<Definition> definitions) : definitions_(std::move(definitions)) { start(); }

  std::vector<std::string> functions() const override {
    std::vector<std::string> names;
    names.reserve(definitions_.size());
    for (const Definition& definition : definitions_) names.push_back(definition.name);
    return names;
  }

  bool has_gradient(const std::string& function) override { return gradients_.at(index_of(function)) != 0; }

  Shape result_shape(const HostCall& request) override {
    uint64_t key = hash_text(request.function);
    for (const TensorView& input : request.inputs)
      key = hash_bytes(input.bytes(), hash_bytes(std::as_bytes(input.shape), key));
    const std::scoped_lock lock(mutex_);
    if (const auto known = shapes_.find(key); known != shapes_.end()) return known->second;
    try {
      return shapes_[key] = call(request).shape();
    } catch (const EnvironmentError& error) {
      throw EnvironmentError("before step 1, in a call on made-up values to learn the result's shape: {}",
                             error.what());
    }
  }

  Tensor call(const HostCall& request) override {
    const std::scoped_lock lock(mutex_);
    if (!child_) start();
    const std::string who =
        fmt::format("the host function {}{}", request.function, request.gradient_for ? "_grad" : "");
    const Message reply = exchange(who, [&] { send(request); });
    if (reply.integers.at(0) != 0) throw EnvironmentError("{} {}", who, reply.bytes);
    Tensor result(Shape(reply.integers.begin() + 1, reply.integers.end()));
    std::memcpy(result.data(), reply.bytes.data(), std::min(reply.bytes.size(), result.bytes().size()));
    return result;
  }

 private:
  int64_t index_of(std::string_view function) const {
    return std::ranges::find(definitions_, function, &Definition::name) - definitions_.begin();
  }

  void start() {
    const std::string python = python_program();
    // -c puts the working folder first on the path, where a stray struct.py or random.py would hide Python's own.
    const std::string program =
        "import sys; sys.path.sort(key=lambda folder: folder == '')\n" + std::string(host_files()[0].content);
    std::vector<std::string> command{python, "-B", "-u", "-c", program};
    for (const Definition& definition : definitions_)
      command.insert(command.end(), {definition.file, definition.python_name});
    child_.emplace(std::move(command));
    const Message hello =
        exchange(fmt::format("--function needs a Python with NumPy, which TAPDBG_PYTHON can name; {}", python), [] {});
    if (hello.integers.at(0) == 2) throw InputError("--function: {}", hello.bytes);
    if (hello.integers[0] != 0) throw EnvironmentError("--function: loading the file {}", hello.bytes);
    gradients_.assign(hello.integers.begin() + 1, hello.integers.end());
  }

  void send(const HostCall& request) {
    std::vector<int64_t> header{0, 0, index_of(request.function),
                                request.gradient_for ? static_cast<int64_t>(*request.gradient_for) : -1};
    for (const TensorView& input : request.inputs) {
      header.insert(header.end(), {static_cast<int64_t>(input.dtype), std::ssize(input.shape)});
      header.insert(header.end(), input.shape.begin(), input.shape.end());
      header[0] += std::ssize(input.bytes());
    }
    header[1] = std::ssize(header) - 2;
    header[0] += (header[1] + 1) * static_cast<int64_t>(sizeof(int64_t));
    const auto header_bytes = std::as_bytes(std::span(header));
    outgoing_.assign(header_bytes.begin(), header_bytes.end());
    for (const TensorView& input : request.inputs)
      outgoing_.insert(outgoing_.end(), input.bytes().begin(), input.bytes().end());
    child_->send(outgoing_);
  }

  // A child that is cut off in the middle of a message is of no more use; the next call starts another.
  template <typename Send>
  Message exchange(const std::string& who, const Send& send_request) {
    try {
      send_request();
      std::array<int64_t, 2> sizes{};
      child_->receive(std::as_writable_bytes(std::span(sizes)));
      Message message{std::vector<int64_t>(sizes[1]), std::string(sizes[0] - (sizes[1] + 1) * sizeof(int64_t), '\0')};
      child_->receive(std::as_writable_bytes(std::span(message.integers)));
      child_->receive(std::as_writable_bytes(std::span(message.bytes)));
      return message;
    } catch (const EnvironmentError& error) {
      child_.reset();
      throw EnvironmentError("{} {}", who, error.what());
    } catch (const Interrupted&) {
      child_.reset();
      throw;
    }
  }

  std::vector<Definition> definitions_;
  std::vector<int64_t> gradients_;
  std::recursive_mutex mutex_;
  std::optional<Child> child_;
  std::map<uint64_t, Shape> shapes_;
  std::vector<std::byte> outgoing_;
};

}  // namespace

std::string python_program() {
  const char* chosen = std::getenv("TAPDBG_PYTHON");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  // A wheel's environment need not be active. The Python beside a .deb's program must not win over one that is.
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  const bool from_wheel = std::filesystem::exists(folder / "../libexec/tapdbg/from-wheel", error);
  return from_wheel && std::filesystem::exists(folder / "python3", error) ? folder / "python3" : "python3";
}

std::shared_ptr<Host> start_python_host(const std::vector<std::string>& definitions) {
  std::vector<Definition> parsed;
  for (const std::string& text : definitions) {
    const std::string name = parsed.emplace_back(parse_definition(text)).name;
    if (std::ranges::count(parsed, name, &Definition::name) > 1)
      throw InputError("--function: '{}' is defined twice; choose another name", name);
  }
  return parsed.empty() ? nullptr : std::make_shared<PythonHost>(std::move(parsed));
}

std::vector<std::string> python_files(const std::vector<std::string>& definitions) {
  std::vector<std::string> files;
  files.reserve(definitions.size());
  for (const std::string& text : definitions) files.push_back(parse_definition(text).file);
  return files;
}

}  // namespace tapdbg
