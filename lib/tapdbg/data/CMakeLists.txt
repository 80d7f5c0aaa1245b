tapdbg_library(USES config formats kernels)
if(NOT TAPDBG_SANITIZE)
  target_compile_options(tapdbg_data PRIVATE -O2 $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
endif()
