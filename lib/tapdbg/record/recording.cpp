#include "tapdbg/record/recording.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "tapdbg/base/file.h"
#include "tapdbg/data/paths.h"
#include "tapdbg/record/checkpoint.h"
#include "tapdbg/record/encoding.h"
#include "tapdbg/record/step_hash.h"

namespace tapdbg {
namespace {

namespace fs = std::filesystem;

bool names_any_file(const std::string& pattern) {
  try {
    return !expand_globs({&pattern, 1}, "").empty();
  } catch (const InputError&) {
    return false;
  }
}

// Each path leads where it did from the folder's old place, if there is such a file; and else where it always did.
Config relocated(const Manifest& manifest, const std::string& folder) {
  std::error_code error;
  const fs::path here = fs::canonical(folder, error);
  if (manifest.origin.empty() || here == manifest.origin) return manifest.config;
  const std::string text = manifest.config.text([&](const std::string& path) {
    if (!path.starts_with('/')) return path;
    const std::string moved = (here / fs::path(path).lexically_relative(manifest.origin)).lexically_normal();
    return names_any_file(moved) || !names_any_file(path) ? moved : path;
  });
  return {text, folder, "", manifest.config.numerics()};
}

void require_recording(const RecordingFolder& folder) {
  std::error_code error;
  if (fs::exists(folder.manifest(), error)) return;
  if (error) throw InputError("{}: cannot be read: {}", folder.path, error.message());
  if (fs::exists(folder.steps(), error))
    throw InputError(
        "{}: is an incomplete recording: it has no recording.json, so it holds no run; delete it and record again",
        folder.path);
  throw InputError("{}: {}; expected a folder that tapdbg train --record wrote", folder.path,
                   fs::exists(folder.path, error) ? "is not a recording" : "there is no such recording");
}

Manifest read_manifest(const RecordingFolder& folder) {
  require_recording(folder);
  Manifest manifest = decode_manifest(read_file(folder.manifest(), 16 * kMaxConfigBytes), folder.manifest());
  manifest.config = relocated(manifest, folder.path);
  if (std::error_code error; !fs::exists(folder.steps(), error))
    reject_damaged(folder.path, "its file 'steps' is missing");
  return manifest;
}

std::string whole_file(const std::string& path) {
  const InputFile file(path);
  return file.read(0, file.size());
}

}  // namespace

Recording::Recording(const std::string& path)
    : folder(path),
      manifest(read_manifest(folder)),
      steps_(folder.steps()),
      checkpoints_(numbered_files(folder.checkpoints())) {
  const int64_t last_entry = manifest.first_step - 1 + static_cast<int64_t>(steps_.size() / kStepEntrySize);
  if (manifest.ending == Ending::open) manifest.last_step = last_entry;
  if (last_entry < manifest.last_step)
    reject_damaged(folder.steps(), fmt::format("it is cut short at step {} of {}", last_entry, manifest.last_step));
  if (!std::ranges::binary_search(checkpoints_, manifest.first_step - 1))
    reject_damaged(folder.path,
                   fmt::format("its first checkpoint, {}, is missing", folder.checkpoint(manifest.first_step - 1)));
}

std::unique_ptr<Data> Recording::load_data(const RunSpec& spec) const {
  if (!spec.data) reject_damaged(folder.manifest(), "its config has no data");
  const auto changed = [this](std::string_view how) {
    return InputError("{}: its data has changed since it was recorded: {}", folder.path, how);
  };
  std::unique_ptr<Data> data;
  try {
    data = std::make_unique<Data>(*spec.data, spec.seed);
  } catch (const InputError& error) {
    throw changed(error.what());
  }
  const std::vector<Fingerprint> found = data->fingerprints();
  if (found.size() != manifest.data.size())
    throw changed(fmt::format("there are {} files, and there were {}", found.size(), manifest.data.size()));
  for (size_t i = 0; i < found.size(); ++i) {
    const Fingerprint& recorded = manifest.data[i];
    if (found[i].size != recorded.size)
      throw changed(
          fmt::format("{} has {} bytes, and had {}", shown_path(found[i].path), found[i].size, recorded.size));
    if (found[i].hash != recorded.hash) throw changed(fmt::format("{} has other content", shown_path(found[i].path)));
  }
  return data;
}

int64_t Recording::checkpoint_at_or_before(int64_t steps_done) {
  checkpoints_ = numbered_files(folder.checkpoints());  // A writer may have thinned them.
  int64_t latest = manifest.first_step - 1;
  for (const int64_t checkpoint : checkpoints_)
    if (checkpoint <= std::min(steps_done, manifest.last_step)) latest = std::max(latest, checkpoint);
  return latest;
}

State Recording::read_checkpoint(int64_t steps_done) const {
  const std::string path = folder.checkpoint(steps_done);
  try {
    State state = decode_checkpoint(whole_file(path), manifest.id, path);
    if (state.steps_done != steps_done) reject_damaged(path, fmt::format("it holds step {}", state.steps_done));
    return state;
  } catch (const InputError& error) {
    if (steps_done < manifest.first_step) throw;
    throw InputError("{}; delete this checkpoint, and an earlier one will serve", error.what());
  }
}

uint64_t Recording::recorded_entry(int64_t step) {
  constexpr uint64_t kBytesAtOnce = 4096 * kStepEntrySize;
  const uint64_t offset = (step - manifest.first_step) * kStepEntrySize;
  if (offset < entries_offset_ || offset + kStepEntrySize > entries_offset_ + entries_.size()) {
    entries_ = steps_.read(offset, kBytesAtOnce);
    entries_offset_ = offset;
    if (entries_.size() < kStepEntrySize) reject_damaged(folder.steps(), "it is cut short");
  }
  uint64_t entry = 0;
  std::memcpy(&entry, &entries_[offset - entries_offset_], sizeof entry);
  return entry;
}

void Recording::check_step(const Trainer& trainer, const Program& program) {
  const int64_t step = trainer.steps_done();
  if (step > manifest.last_step) return;
  const uint64_t entry = recorded_entry(step);
  if (entry != step_entry(hash_of_step(program), step, manifest.id)) {
    if (entry != step_entry(static_cast<uint32_t>(entry), step, manifest.id))
      reject_damaged(folder.steps(), fmt::format("the entry for step {} does not match its checksum", step));
    reject_mismatch(step, "the rows, losses or metrics");
  }
  if (std::ranges::binary_search(checkpoints_, step)) check_state(trainer);
}

void Recording::check_state(const Trainer& trainer) const {
  const std::string path = folder.checkpoint(trainer.steps_done());
  if (std::error_code error; !fs::exists(path, error)) return;
  std::string bytes;
  encode_checkpoint(trainer, manifest.id, bytes);
  if (bytes == whole_file(path)) return;
  read_checkpoint(trainer.steps_done());  // Damage has its own message.
  reject_mismatch(trainer.steps_done(), "the weights or the optimizer's slots");
}

void Recording::reject_mismatch(int64_t step, std::string_view what) const {
  throw InputError("{}: mismatch at step {}: {} are not the recorded ones, though its files and data are intact; {}",
                   folder.path, step, what,
                   manifest.functions.empty()
                       ? "this tapdbg computes differently from the one that recorded it, which is a bug"
                       : "a host function may have changed");
}

}  // namespace tapdbg
