#include "tapdbg/formats/npz.h"

#include <zip.h>

#include <algorithm>
#include <memory>

#include "tapdbg/base/error.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

constexpr std::string_view kNpyEnding = ".npy";

std::shared_ptr<zip_t> open_zip(const std::string& path, const std::string& name) {
  int code = 0;
  if (zip_t* archive = zip_open(path.c_str(), ZIP_RDONLY, &code)) return {archive, zip_discard};
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw InputError("{}: is not a whole .npz file ({}); copy it again", name, reason);
}

}  // namespace

// Spreadsheets are zip archives too, so the first entry's name decides. It follows a header of 30 bytes.
bool is_npz(ByteStream& stream) {
  constexpr size_t kHeader = 30;
  const std::string header(stream.peek(kHeader));
  if (header.size() < kHeader || !header.starts_with("PK\3\4")) return false;
  const size_t length = static_cast<uint8_t>(header[26]) + (size_t{static_cast<uint8_t>(header[27])} << 8);
  return stream.peek(kHeader + length).ends_with(kNpyEnding);
}

std::vector<std::string> npz_members(const std::string& path, const std::string& name) {
  const std::shared_ptr<zip_t> archive = open_zip(path, name);
  std::vector<std::string> members;
  for (int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    const char* found = zip_get_name(archive.get(), i, 0);
    const std::string_view entry = found != nullptr ? found : "";
    if (entry.ends_with(kNpyEnding)) members.emplace_back(entry.substr(0, entry.size() - kNpyEnding.size()));
  }
  return members;
}

ByteStream open_npz_member(const std::string& path, const std::string& member, const std::string& name) {
  const std::shared_ptr<zip_t> archive = open_zip(path, name);
  zip_stat_t entry;
  if (zip_stat(archive.get(), (member + std::string(kNpyEnding)).c_str(), 0, &entry) != 0)
    throw InputError("{}: the file has no array '{}'; {}", name, member, suggest(member, npz_members(path, name)));
  zip_file_t* opened = zip_fopen_index(archive.get(), entry.index, 0);
  if (opened == nullptr) throw InputError("{}: cannot be read: {}", name, zip_strerror(archive.get()));
  // The entry keeps its archive open.
  const std::shared_ptr<zip_file_t> file(opened, [archive](zip_file_t* ended) { zip_fclose(ended); });
  const auto read = [file, name](std::span<char> out) -> size_t {
    const int64_t count = zip_fread(file.get(), out.data(), out.size());
    if (count < 0) throw InputError("{}: is damaged ({}); copy the file again", name, zip_file_strerror(file.get()));
    return count;
  };
  return ByteStream::from(read, std::min<uint64_t>(entry.size, kMaxDecompressedBytes), name);
}

}  // namespace tapdbg
