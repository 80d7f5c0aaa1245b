tapdbg_library(USES base)
target_include_directories(tapdbg_kernels SYSTEM PRIVATE $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
# Highway includes this file once for each instruction set. It is optimized in every kind of build.
set_source_files_properties(kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(tapdbg_kernels PRIVATE -O2)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Highway marks its NEON code so, and GCC inlines that only into code with the same mark. No kernel uses the extension.
  set_source_files_properties(kernels.cpp PROPERTIES COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
