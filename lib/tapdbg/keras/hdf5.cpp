#include "tapdbg/keras/hdf5.h"

#include <hdf5.h>
#include <hdf5_hl.h>

#include <algorithm>
#include <array>

#include "tapdbg/base/error.h"
#include "tapdbg/base/machine.h"
#include "tapdbg/base/text.h"

namespace tapdbg {
namespace {

template <typename Result>
Result hdf5_checked(Result result) {
  if (result < 0) throw InputError("its HDF5 data is damaged or cut short");
  return result;
}

class Hdf5Handle {
 public:
  explicit Hdf5Handle(hid_t id) : id_(hdf5_checked(id)) {}
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;
  ~Hdf5Handle() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

// HDF5 1.10 can be made to read far more or less than it is asked for, unless a type is one of the usual ones.
bool is_usual_number(hid_t type) {
  const std::array usual{H5T_IEEE_F32LE, H5T_IEEE_F32BE, H5T_IEEE_F64LE, H5T_IEEE_F64BE,
                         H5T_STD_I32LE,  H5T_STD_I32BE,  H5T_STD_I64LE,  H5T_STD_I64BE};
  return std::ranges::any_of(usual, [&](hid_t other) { return H5Tequal(type, other) > 0; });
}

double elements_in(std::span<const hsize_t> sizes) {
  double count = 1;
  for (const hsize_t size : sizes) count *= static_cast<double>(size);
  return count;
}

}  // namespace

Hdf5File::Hdf5File(std::string bytes)
    : bytes_(std::move(bytes)), bytes_left_(std::min(kMaxModelBytes, bytes_.size() * kMaxPackingRatio)) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5PLset_loading_state(0);
  file_ = hdf5_checked(
      H5LTopen_file_image(bytes_.data(), bytes_.size(), H5LT_FILE_IMAGE_DONT_COPY | H5LT_FILE_IMAGE_DONT_RELEASE));
}

Hdf5File::~Hdf5File() { H5Fclose(file_); }

bool Hdf5File::has(const std::string& path) const {
  // Each step is looked at before HDF5 is allowed to take it.
  for (size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    const std::string step = path.substr(0, end);
    if (hdf5_checked(H5Lexists(file_, step.c_str(), H5P_DEFAULT)) == 0) return false;
    H5L_info_t link;
    hdf5_checked(H5Lget_info(file_, step.c_str(), &link, H5P_DEFAULT));
    if (link.type != H5L_TYPE_HARD) throw InputError("'{}' is a link to elsewhere; Keras writes none", step);
  }
  return true;
}

std::vector<std::string> Hdf5File::texts(const std::string& path, const std::string& attribute) const {
  if (!has(path)) return {};
  const Hdf5Handle owner(H5Oopen(file_, ("/" + path).c_str(), H5P_DEFAULT));
  if (hdf5_checked(H5Aexists(owner, attribute.c_str())) == 0) return {};
  const Hdf5Handle stored(H5Aopen(owner, attribute.c_str(), H5P_DEFAULT));
  const Hdf5Handle type(H5Aget_type(stored));
  const Hdf5Handle space(H5Aget_space(stored));
  const size_t count = hdf5_checked(H5Sget_simple_extent_npoints(space));
  if (count == 0) return {};
  const size_t width = H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || width == 0 || count > bytes_.size() / width)
    throw InputError("the attribute '{}' of '/{}' is damaged; expected text", attribute, path);

  std::vector<std::string> texts(count);
  if (hdf5_checked(H5Tis_variable_str(type)) > 0) {
    std::vector<char*> pointers(count);
    hdf5_checked(H5Aread(stored, type, static_cast<void*>(pointers.data())));
    std::ranges::transform(pointers, texts.begin(), [](const char* text) { return text ? text : ""; });
    std::ranges::for_each(pointers, H5free_memory);
  } else {
    std::string padded(count * width, '\0');
    hdf5_checked(H5Aread(stored, type, padded.data()));
    for (size_t i = 0; i < count; ++i) {
      texts[i] = padded.substr(i * width, width);
      texts[i].resize(std::min(width, texts[i].find('\0')));
    }
  }
  return texts;
}

Tensor Hdf5File::tensor(const std::string& path) {
  if (!has(path)) throw InputError("the weight '{}' is missing", path);
  const Hdf5Handle dataset(H5Dopen2(file_, path.c_str(), H5P_DEFAULT));
  const Hdf5Handle layout(H5Dget_create_plist(dataset));
  if (H5Pget_layout(layout) == H5D_VIRTUAL || H5Pget_external_count(layout) != 0)
    throw InputError("the weight '{}' is stored in another file; Keras writes none such", path);
  const Hdf5Handle type(H5Dget_type(dataset));
  if (!is_usual_number(type)) throw InputError("the weight '{}' does not hold 32- or 64-bit numbers", path);

  const Hdf5Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> sizes(hdf5_checked(H5Sget_simple_extent_ndims(space)));
  hdf5_checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  std::vector<hsize_t> chunk(sizes.size());
  if (H5Pget_layout(layout) == H5D_CHUNKED) hdf5_checked(H5Pget_chunk(layout, chunk.size(), chunk.data()));
  const double bytes = std::max(elements_in(sizes), elements_in(chunk)) * H5Tget_size(type);
  const Shape shape(sizes.begin(), sizes.end());
  if (bytes > bytes_left_ || elements_in(sizes) * H5Tget_size(type) > H5Dget_storage_size(dataset) * kMaxPackingRatio)
    throw InputError("the weight '{}' claims the shape {}: more than the file holds, or than the limit of {}", path,
                     to_string(shape), format_bytes(kMaxModelBytes));
  bytes_left_ -= static_cast<uint64_t>(bytes);
  require_memory(static_cast<uint64_t>(bytes), "a weight of the model");

  const bool real = H5Tget_class(type) == H5T_FLOAT;
  Tensor tensor(shape, real ? DType::float32 : DType::int64);
  hdf5_checked(
      H5Dread(dataset, real ? H5T_NATIVE_FLOAT : H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, tensor.data()));
  return tensor;
}

}  // namespace tapdbg
