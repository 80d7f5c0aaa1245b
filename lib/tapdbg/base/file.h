#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tapdbg {

// Paths are plain strings throughout: <filesystem> is too heavy for headers that every file includes.

// A whole file or embedded example. Throws an InputError if it cannot be read or is longer than `limit`.
std::string read_file(const std::string& path, uint64_t limit);

// Writes beside `path` and renames, so that a failure leaves an earlier file whole.
void replace_file(const std::string& path, std::string_view content);

// The file appears whole or not at all, even if the process is killed. Unlike replace_file, it waits for no disk.
void publish_file(const std::string& path, std::string_view content);

// With the folders above it.
void make_folder(const std::string& path);

// Throws an InputError now if `path` could not be written later, so that a long run is not lost to a typo.
void require_writable(const std::string& path);

// Throws an InputError if `output` is one of `inputs`, under any name.
void refuse_overwriting(const std::string& output, std::span<const std::string> inputs);

// Opens /dev/null as standard input, output or error where that is closed. Else the next file to be opened would take
// its number, and get what is meant for it.
void occupy_standard_descriptors();

// A file to read at any offset. One that cannot be opened is an InputError.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  uint64_t size() const;
  // Fewer than `size` bytes only at the end of the file.
  std::string read(uint64_t offset, uint64_t size) const;
  // Takes the file's advisory lock, which lasts until this object or the process ends. False if another has it.
  bool try_lock() const;

 private:
  std::string path_;
  int descriptor_;
};

// Unbuffered output. A failure is an EnvironmentError.
class OutputFile {
 public:
  enum class Mode { truncate, append };
  explicit OutputFile(const std::string& path, Mode mode = Mode::truncate);
  static OutputFile standard_output();
  OutputFile(OutputFile&& other) noexcept;
  OutputFile& operator=(OutputFile&&) = delete;
  ~OutputFile();

  // Writes all of `bytes`. Returns false if the reader has closed the pipe. After an interrupt, a reader that takes
  // nothing for a second is given up, and Interrupted is thrown.
  bool write(std::string_view bytes);
  // Cuts the file to `size` bytes, to drop a record that was written in part. Does nothing to a pipe.
  void cut_to(uint64_t size) const;
  // Reports what closing would. Network file systems and quotas may refuse bytes only then.
  void flush() const;
  // Also waits for the disk.
  void sync() const;

 private:
  OutputFile(std::string name, int descriptor);
  [[noreturn]] void fail() const;

  std::string path_;
  int descriptor_;
  bool may_stall_;  // It is no regular file.
};

// The whole of a command's result.
void write_standard_output(std::string_view text);

}  // namespace tapdbg
