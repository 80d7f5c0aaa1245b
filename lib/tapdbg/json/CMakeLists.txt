tapdbg_library(USES base)
if(NOT TAPDBG_SANITIZE)
  target_compile_options(tapdbg_json PRIVATE -O2) # Formatting must keep pace with training, in quick builds too.
endif()
