#include "tapdbg/formats/png.h"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#include <stb/stb_image_write.h>

#include <new>

namespace tapdbg {

std::string encode_png(std::span<const std::array<uint8_t, 4>> pixels, int width) {
  std::string png;
  const auto append = [](void* text, void* bytes, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(bytes), size);
  };
  const int height = static_cast<int>(pixels.size()) / width;
  if (stbi_write_png_to_func(append, &png, width, height, 4, pixels.data(), 0) == 0) throw std::bad_alloc();
  return png;
}

}  // namespace tapdbg
