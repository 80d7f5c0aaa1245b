tapdbg_library(USES nn data)
