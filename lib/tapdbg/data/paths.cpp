#include "tapdbg/data/paths.h"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "tapdbg/base/embedded.h"
#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/npz.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> matching_examples(const std::string& pattern) {
  std::vector<std::string> paths;
  for (const EmbeddedFile& file : example_files()) {
    std::string path = fmt::format("{}{}", kExampleFolder, file.name);
    if (fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME) == 0) paths.push_back(std::move(path));
  }
  return paths;
}

// Folders that exist as they are spelt are no part of the pattern, whatever characters their names have.
std::vector<std::string> matching_files(const std::string& pattern) {
  std::error_code error;
  size_t literal = 0;
  for (size_t slash = pattern.find('/'); slash != std::string::npos; slash = pattern.find('/', slash + 1))
    if (fs::is_directory(pattern.substr(0, slash + 1), error)) literal = slash + 1;
  std::string escaped;
  for (const char c : pattern.substr(0, literal)) {
    if (std::string_view("*?[\\").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  std::vector<std::string> paths;
  if (glob((escaped + pattern.substr(literal)).c_str(), GLOB_NOSORT, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::erase_if(paths, [&](const std::string& path) { return fs::is_directory(path, error); });
  return paths;
}

[[noreturn]] void reject_absent(const std::string& pattern, const std::string& key) {
  const fs::path path(pattern);
  if (path.filename().string().find_first_of("*?[") != std::string::npos)
    throw InputError("{}: no file matches '{}'", key, shown_path(pattern));
  std::error_code error;
  std::vector<std::string> neighbours;
  for (fs::directory_iterator it(path.parent_path(), error); it != fs::directory_iterator(); it.increment(error))
    neighbours.push_back(it->path().filename());
  std::ranges::sort(neighbours);
  const auto advice = did_you_mean(path.filename().string(), neighbours);
  throw InputError("{}: there is no file '{}'{}", key, shown_path(pattern), advice ? "; " + *advice : "");
}

}  // namespace

std::vector<std::string> expand_globs(std::span<const std::string> patterns, const std::string& key) {
  std::vector<std::string> paths;
  for (const std::string& with_member : patterns) {
    const std::string pattern = file_of(with_member);
    std::error_code error;
    std::vector<std::string> matches{pattern};
    if (pattern.starts_with(kExampleFolder)) {
      matches = matching_examples(pattern);
    } else if (!fs::exists(pattern, error) && !error) {
      matches = matching_files(pattern);
    } else if (fs::is_directory(pattern, error)) {
      throw InputError("{0}: '{1}' is a folder; name the files in it, as in '{1}/*.csv'", key, shown_path(pattern));
    } else if (fs::is_other(pattern, error)) {
      throw InputError("{}: '{}' is a pipe or a device, and data is read more than once; save it to a file", key,
                       pattern);
    }
    if (matches.empty()) reject_absent(pattern, key);
    std::ranges::sort(matches);
    for (const std::string& match : matches) paths.push_back(match + with_member.substr(pattern.size()));
  }
  return paths;
}

std::string file_of(const std::string& path) {
  const size_t colon = path.rfind(':');
  std::error_code error;
  if (colon == std::string::npos || path.find('/', colon) != std::string::npos || fs::exists(path, error)) return path;
  std::string file = path.substr(0, colon);
  return file.ends_with(".npz") || fs::is_regular_file(file, error) ? file : path;
}

ByteStream open_data_file(const std::string& path) {
  const std::string file = file_of(path);
  return file == path ? ByteStream::open(path, shown_path(path))
                      : open_npz_member(file, path.substr(file.size() + 1), shown_path(path));
}

std::string shown_path(const std::string& path) {
  // A script's temporary capture has another folder each time, which is gone before anybody could look.
  if (fs::path(path).parent_path().filename().string().starts_with(".tapdbg-")) return fs::path(path).filename();
  if (!path.starts_with('/')) return path;
  std::error_code error;
  const std::string folder = fs::current_path(error).string() + "/";
  const std::string normal = fs::path(path).lexically_normal();
  return !error && normal.starts_with(folder) && normal != folder ? normal.substr(folder.size()) : normal;
}

}  // namespace tapdbg
