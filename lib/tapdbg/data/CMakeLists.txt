tapdbg_library(USES config formats kernels)
# Loading is as hot as a kernel, in quick builds too.
if(NOT TAPDBG_SANITIZE)
  target_compile_options(tapdbg_data PRIVATE -O2 $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
endif()
