tapdbg_library(USES output record)
