#include "fuzz/target.h"
#include "support/scratch.h"
#include "tapdbg/base/hash.h"
#include "tapdbg/record/checkpoint.h"
#include "tapdbg/record/encoding.h"
#include "tapdbg/record/recording.h"
#include "tapdbg/record/result_file.h"

namespace tapdbg {
namespace {

// An input is a letter for the kind of file, and then the file without its checksum. The target adds a right one, or
// no mutation would get past it.
constexpr uint64_t kSeed = 1;
constexpr uint64_t kResultKey = 2;

FuzzTarget::Seeds recording_seeds() {
  const RecordingFolder sample(TAPDBG_SOURCE_DIR "/tests/released/samples/format-1/run");
  const std::string manifest = read_file(sample.manifest(), 1 << 20);
  const std::string checkpoint = read_file(sample.checkpoint(0), 1 << 20);
  std::string result;
  put_tensor(result, Tensor({2, 1}).view());
  return {"m" + manifest.substr(0, manifest.rfind(",\n")), "c" + checkpoint.substr(0, checkpoint.size() - sizeof kSeed),
          "h" + result};
}

void read_manifest_text(const std::string& text) {
  const Manifest manifest =
      decode_manifest(fmt::format("{},\n  \"checksum\": \"{:016x}\"\n}}\n", text, hash_text(text)), "input");
  const std::string written = encode_manifest(manifest);
  expect(encode_manifest(decode_manifest(written, "written")) == written, "a manifest reads back as it was written");
}

void read_checkpoint_bytes(std::string bytes) {
  append_checksum(bytes, kSeed);
  size_t size = 0;
  for (const auto& variable : decode_checkpoint(bytes, kSeed, "input").variables)
    size += variable.second.view().bytes().size();
  expect(size < bytes.size(), "a checkpoint's tensors are no larger than its file");
}

// The input is one entry's content, and after that entry it stands for whatever a killed writer left.
void read_host_results(const std::string& input) {
  static const Scratch scratch;
  std::string content = input;
  append_checksum(content, kResultKey);
  std::string header;
  put_number(header, kResultKey);
  put_number(header, content.size());
  append_checksum(header, kSeed);
  const ResultFile file(scratch.write("results", header + content + input.substr(0, header.size() - 1)), kSeed);
  expect(file.find(kResultKey).has_value(), "a whole entry is found");
}

void read_recorded_file(std::string_view input) {
  if (input.empty()) return;
  const std::string content(input.substr(1));
  if (input[0] == 'm') read_manifest_text(content);
  if (input[0] == 'c') read_checkpoint_bytes(content);
  if (input[0] == 'h') read_host_results(content);
}

const FuzzTarget kRecordingTarget("recording", recording_seeds, read_recorded_file);

}  // namespace
}  // namespace tapdbg
