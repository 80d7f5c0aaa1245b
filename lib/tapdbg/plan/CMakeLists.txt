tapdbg_library(USES graph)
target_compile_options(tapdbg_plan PRIVATE -O2)
