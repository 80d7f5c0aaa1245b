#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tapdbg {

// Paths are plain strings throughout: <filesystem> is too heavy for headers that every file includes.

// The content of an embedded example, if `path` names one.
std::optional<std::string_view> embedded_content(std::string_view path);

// A whole file or embedded example. Throws an InputError if it cannot be read or is longer than `limit`.
std::string read_file(const std::string& path, uint64_t limit);

// Writes beside `path` and renames, so that a failure leaves an earlier file whole.
void replace_file(const std::string& path, std::string_view content);

// Throws an InputError now if `path` could not be written later, so that a long run is not lost to a typo.
void require_writable(const std::string& path);

// Throws an InputError if `output` is one of `inputs`, under any name.
void refuse_overwriting(const std::string& output, std::span<const std::string> inputs);

// Unbuffered output. Every write of the program goes through here, and a failure is an EnvironmentError.
class OutputFile {
 public:
  enum class Mode { truncate, append };
  explicit OutputFile(std::string path, Mode mode = Mode::truncate);
  static OutputFile standard_output();
  OutputFile(OutputFile&& other) noexcept;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  // Writes all of `bytes`. Returns false if the reader has closed the pipe.
  bool write(std::string_view bytes);
  // Cuts the file to `size` bytes, to drop a record that was written in part. Does nothing to a pipe.
  void cut_to(uint64_t size) const;
  void sync();

 private:
  OutputFile(std::string name, int descriptor) : path_(std::move(name)), descriptor_(descriptor) {}
  std::string path_;
  int descriptor_;
};

}  // namespace tapdbg
