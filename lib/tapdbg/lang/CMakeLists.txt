tapdbg_library(USES plan)
