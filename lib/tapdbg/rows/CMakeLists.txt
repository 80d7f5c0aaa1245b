tapdbg_library(USES stream terminal watch)
