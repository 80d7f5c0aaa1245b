tapdbg_header_library(protozero protozero/pbf_writer.hpp https://github.com/mapbox/protozero v1.7.1)

tapdbg_library(USES watch kernels formats LIBRARIES protozero)
target_include_directories(tapdbg_output SYSTEM PRIVATE ${FAST_FLOAT_INCLUDE_DIR})
if(NOT TAPDBG_SANITIZE)
  target_compile_options(tapdbg_output PRIVATE -O2) # Formatting must keep pace with training, in quick builds too.
endif()
