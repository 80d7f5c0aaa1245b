#include "tapdbg/formats/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "tapdbg/base/error.h"
#include "tapdbg/base/file.h"
#include "tapdbg/base/text.h"
#include "tapdbg/formats/element_type.h"
#include "tapdbg/formats/npy.h"

namespace tapdbg {
namespace {

constexpr uint64_t kMaxSafetensorsBytes = uint64_t{64} << 30;

using Kind = ElementType::Kind;
constexpr std::array<std::pair<std::string_view, ElementType>, 13> kSafetensorsTypes{{
    {"F32", {Kind::real, 4}},
    {"F64", {Kind::real, 8}},
    {"F16", {Kind::real, 2}},
    {"BF16", {Kind::brain_float, 2}},
    {"I64", {Kind::signed_integer, 8}},
    {"I32", {Kind::signed_integer, 4}},
    {"I16", {Kind::signed_integer, 2}},
    {"I8", {Kind::signed_integer, 1}},
    {"U64", {Kind::unsigned_integer, 8}},
    {"U32", {Kind::unsigned_integer, 4}},
    {"U16", {Kind::unsigned_integer, 2}},
    {"U8", {Kind::unsigned_integer, 1}},
    {"BOOL", {Kind::boolean, 1}},
}};

struct StoredTensor {
  std::string name;
  ElementType type;
  Shape shape;
  int64_t begin = 0;
  int64_t end = 0;
};

std::vector<int64_t> counts_in(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  const auto is_count = [](const nlohmann::json& item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_count))
    throw InputError("its '{}' is not a list of whole numbers", key);
  return list->get<std::vector<int64_t>>();
}

StoredTensor read_entry(const std::string& name, const nlohmann::json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) throw InputError("it has no 'dtype'");
  const auto code = dtype->get<std::string>();
  const auto* known = std::ranges::find_if(kSafetensorsTypes, [&](const auto& type) { return type.first == code; });
  if (known == kSafetensorsTypes.end())
    throw InputError("it has the type {:.20}; expected F64, F32, F16, BF16, an integer type or BOOL", code);
  const Shape shape = counts_in(entry, "shape");
  const std::vector<int64_t> offsets = counts_in(entry, "data_offsets");
  const int64_t size = element_count(shape) * static_cast<int64_t>(known->second.size);
  if (offsets.size() != 2 || offsets[1] - offsets[0] != size)
    throw InputError("its 'data_offsets' do not span the {} bytes of {} {}", size, code, to_string(shape));
  return {name, known->second, shape, offsets[0], offsets[1]};
}

std::vector<StoredTensor> read_entries(std::string_view text, std::string_view source, Metadata* metadata) {
  const auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) throw InputError("{}: is damaged: its header is not a JSON object", source);
  if (const auto found = header.find("__metadata__"); metadata != nullptr && found != header.end())
    for (const auto& item : found->items())
      if (item.value().is_string()) metadata->emplace(item.key(), item.value().get<std::string>());
  std::vector<StoredTensor> entries;
  for (auto it = header.begin(); it != header.end(); ++it) {
    try {
      if (it.key() != "__metadata__") entries.push_back(read_entry(it.key(), *it));
    } catch (const InputError& error) {
      throw InputError("{}: the tensor '{}' cannot be read: {}", source, it.key(), error.what());
    }
  }
  std::ranges::stable_sort(entries, {}, [](const StoredTensor& entry) { return std::pair(entry.begin, entry.end); });
  return entries;
}

Tensor decode_tensor(const StoredTensor& entry, std::string_view data) {
  if (entry.type.is_integer()) {
    Tensor tensor(entry.shape, DType::int64);
    decode_integers(entry.type, data.data() + entry.begin, tensor.integers());
    return tensor;
  }
  Tensor tensor(entry.shape, entry.type.kind == Kind::boolean ? DType::boolean : DType::float32);
  decode_floats(entry.type, data.data() + entry.begin, tensor.floats());
  return tensor;
}

std::string header_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

NamedTensors parse_safetensors(std::string_view bytes, std::string_view source, Metadata* metadata) {
  uint64_t length = 0;
  if (bytes.size() <= sizeof length || bytes[sizeof length] != '{')
    throw InputError("{}: is not a safetensors file; `tapdbg import` reads .keras and .h5 files", source);
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  if (length > kMaxSafetensorsHeader)
    throw InputError("{}: its header is longer than the limit of {}", source, format_bytes(kMaxSafetensorsHeader));
  if (length > bytes.size()) throw InputError("{}: is cut short inside its header", source);

  const std::string_view data = bytes.substr(length);
  NamedTensors tensors;
  int64_t end = 0;
  for (const StoredTensor& entry : read_entries(bytes.substr(0, length), source, metadata)) {
    if (entry.begin != end)
      throw InputError("{}: is damaged: the tensor '{}' starts at byte {}, not {}", source, entry.name, entry.begin,
                       end);
    if (entry.end > std::ssize(data)) throw InputError("{}: is cut short inside the tensor '{}'", source, entry.name);
    tensors.emplace_back(entry.name, decode_tensor(entry, data));
    end = entry.end;
  }
  if (end != std::ssize(data)) throw InputError("{}: is damaged: it goes on after its last tensor", source);
  return tensors;
}

NamedTensors read_safetensors(const std::string& path, Metadata* metadata) {
  return parse_safetensors(read_file(path, kMaxSafetensorsBytes), path, metadata);
}

bool is_safetensors(const std::string& path) {
  uint64_t length = 0;
  const std::string start = InputFile(path).read(0, sizeof length + 1);
  if (start.size() <= sizeof length || start.back() != '{') return false;
  std::memcpy(&length, start.data(), sizeof length);
  return length <= kMaxSafetensorsHeader;
}

std::string encode_safetensors(std::span<const std::pair<std::string, TensorView>> tensors, const Metadata& metadata) {
  std::vector<std::string> entries;
  entries.reserve(tensors.size() + 1);
  if (!metadata.empty()) entries.push_back(R"("__metadata__":)" + header_text(metadata));
  size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const bool boolean = tensor.dtype == DType::boolean;
    const std::string_view number = tensor.dtype == DType::int64 ? "I64" : "F32";
    const size_t begin = std::exchange(end, end + (boolean ? tensor.size : tensor.bytes().size()));
    entries.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", header_text(name),
                                  boolean ? "BOOL" : number, fmt::join(tensor.shape, ","), begin, end));
  }
  std::string header = "{" + join(entries, ",") + "}";
  header.resize((header.size() + 7) / 8 * 8, ' ');  // Readers that map the file want the data aligned.
  const uint64_t length = header.size();
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  bytes.reserve(sizeof length + length + end);
  bytes += header;
  for (const auto& named : tensors) append_elements(named.second, bytes);
  return bytes;
}

}  // namespace tapdbg
