find_package(simdjson REQUIRED)

tapdbg_library(USES json watch kernels formats LIBRARIES simdjson::simdjson)
target_include_directories(tapdbg_stream SYSTEM PRIVATE ${FAST_FLOAT_INCLUDE_DIR})
if(NOT TAPDBG_SANITIZE)
  target_compile_options(tapdbg_stream PRIVATE -O2) # Formatting must keep pace with training, in quick builds too.
endif()
