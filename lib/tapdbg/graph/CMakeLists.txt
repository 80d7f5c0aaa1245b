tapdbg_library(USES kernels)
target_compile_options(tapdbg_graph PRIVATE -O2) # Some operations are their own kernels.
