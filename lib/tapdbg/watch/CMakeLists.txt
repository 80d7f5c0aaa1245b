tapdbg_library(USES engine)
