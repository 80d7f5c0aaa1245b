tapdbg_library(USES stream)
