#include "tapdbg/record/result_file.h"

#include <unistd.h>

#include "tapdbg/record/encoding.h"

namespace tapdbg {

ResultFile::ResultFile(std::string path, uint64_t id) : path_(std::move(path)), id_(id) {
  constexpr uint64_t kHeaderSize = 3 * sizeof(uint64_t);
  if (access(path_.c_str(), F_OK) != 0) return;
  const uint64_t file_size = input_.emplace(path_).size();
  while (file_size - end_ >= kHeaderSize) {
    const std::string bytes = input_->read(end_, kHeaderSize);
    Decoder header(bytes, id_, path_);
    const uint64_t key = header.number();
    const Place place{end_ + kHeaderSize, header.number()};
    if (place.size > file_size - place.offset) break;
    places_[key] = place;
    end_ = place.offset + place.size;
  }
}

std::optional<Tensor> ResultFile::find(uint64_t key) const {
  const auto found = places_.find(key);
  if (found == places_.end()) return std::nullopt;
  const std::string bytes = input_->read(found->second.offset, found->second.size);
  return Decoder(bytes, key, path_).tensor();
}

void ResultFile::add(uint64_t key, const TensorView& result) {
  if (places_.contains(key)) return;
  if (!output_) output_.emplace(path_, OutputFile::Mode::append).cut_to(end_);
  if (!input_) input_.emplace(path_);
  std::string content;
  put_tensor(content, result);
  append_checksum(content, key);
  std::string header;
  put_number(header, key);
  put_number(header, content.size());
  append_checksum(header, id_);
  try {
    output_->write(header + content);
    output_->flush();
  } catch (...) {
    output_.reset();  // So that another try first drops what was written.
    throw;
  }
  places_[key] = {end_ + header.size(), content.size()};
  end_ += header.size() + content.size();
}

}  // namespace tapdbg
