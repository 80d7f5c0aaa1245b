find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp REQUIRED)
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)

tapdbg_library(USES watch kernels formats)
target_include_directories(tapdbg_output SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${FAST_FLOAT_INCLUDE_DIR})
if(NOT TAPDBG_SANITIZE)
  target_compile_options(tapdbg_output PRIVATE -O2) # Formatting must keep pace with training, in quick builds too.
endif()
