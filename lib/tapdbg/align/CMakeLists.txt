tapdbg_library(USES watch)
