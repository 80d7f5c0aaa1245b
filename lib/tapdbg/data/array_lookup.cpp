#include "tapdbg/data/array_lookup.h"

#include <algorithm>

#include "tapdbg/base/error.h"
#include "tapdbg/base/log.h"
#include "tapdbg/base/text.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/formats/npz.h"

namespace tapdbg {
namespace {

bool is_whole_archive(const std::string& path) {
  if (file_of(path) != path) return false;
  ByteStream stream = open_data_file(path);
  return is_npz(stream);
}

// The arrays of one .npz file, by the names that people give them.
class Archive {
 public:
  explicit Archive(std::string path) : path_(std::move(path)), members_(npz_members(path_, shown_path(path_))) {}

  std::optional<std::string> find(const FieldId& field, const std::string& suffix) const {
    const std::string stem = field.kind == FieldKind::target ? "y" : FieldId{field.kind}.name();
    std::vector<std::string> names{field.key.empty() ? stem : stem + "_" + field.key, field.name()};
    if (!field.key.empty() && field.kind != FieldKind::weight) names.push_back(field.key);
    for (const std::string& name : names)
      for (const std::string& member : members_)
        if (lower_case(member) == lower_case(name + suffix)) return path_ + ":" + member;
    return std::nullopt;
  }

  // How the names of this split's arrays end, going by one of them.
  std::string suffix_for(const FieldId& field, SplitUse use) const {
    using Suffixes = std::vector<std::string>;
    for (const std::string& suffix : use == SplitUse::validation ? Suffixes{"_val", "_valid", "_validation", "_test"}
                                     : use == SplitUse::train    ? Suffixes{"", "_train"}
                                                                 : Suffixes{})
      if (find(field, suffix)) return suffix;
    return "";
  }

  std::string require(const FieldId& field, const std::string& suffix, const std::string& key) const {
    if (const auto found = find(field, suffix)) return *found;
    if (members_.size() == 1) return path_ + ":" + members_[0];
    throw InputError(R"({}: {} holds the arrays {}; say which is {}, as in {{"x": "{}:{}"}})", key, shown_path(path_),
                     join(members_), field.name(), shown_path(path_), members_.empty() ? "x" : members_[0]);
  }

  size_t size() const { return members_.size(); }

 private:
  std::string path_;
  std::vector<std::string> members_;
};

std::vector<ArraySpec> search_archives(const std::vector<std::string>& paths, const std::string& key, SplitUse use,
                                       std::span<const FieldId> wanted) {
  const Archive first(paths[0]);
  const std::string suffix = first.suffix_for(wanted[0], use);
  std::vector<ArraySpec> arrays;
  for (const FieldId& field : wanted)
    if (field.kind == FieldKind::input || first.find(field, suffix)) arrays.push_back({field, key});
  for (const std::string& path : paths) {
    const Archive archive(path);
    for (ArraySpec& array : arrays) array.paths.push_back(archive.require(array.field, suffix, key));
  }
  if (arrays.size() < first.size()) {
    std::vector<std::string> taken(arrays.size());
    std::ranges::transform(arrays, taken.begin(), [](const ArraySpec& array) { return shown_path(array.paths[0]); });
    log_note(fmt::format("{}: reading {}", key, join(taken)));
  }
  return arrays;
}

}  // namespace

std::vector<ArraySpec> find_arrays(const FileSpec& spec, SplitUse use, std::span<const FieldId> wanted) {
  if (spec.arrays.empty()) {
    const std::vector<std::string> paths = expand_globs(spec.files, spec.key);
    return is_whole_archive(paths[0]) ? search_archives(paths, spec.key, use, wanted) : std::vector<ArraySpec>();
  }
  std::vector<ArraySpec> arrays = spec.arrays;
  for (ArraySpec& array : arrays) {
    array.paths = expand_globs(array.paths, array.key);
    for (std::string& path : array.paths) {
      if (!is_whole_archive(path)) continue;
      const Archive archive(path);
      path = archive.require(array.field, archive.suffix_for(array.field, use), array.key);
    }
  }
  return arrays;
}

}  // namespace tapdbg
