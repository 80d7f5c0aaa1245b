find_package(ZLIB REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
tapdbg_header_library(stb stb/stb_image_write.h https://github.com/nothings/stb 8b5f1f3)

tapdbg_library(USES base LIBRARIES stb ZLIB::ZLIB PkgConfig::libzip PkgConfig::utf8proc nlohmann_json::nlohmann_json)
target_include_directories(tapdbg_formats SYSTEM PRIVATE ${FAST_FLOAT_INCLUDE_DIR})
# Parsing is as hot as a kernel, in quick builds too.
if(NOT TAPDBG_SANITIZE)
  target_compile_options(tapdbg_formats PRIVATE -O2 $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
endif()
