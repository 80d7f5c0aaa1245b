tapdbg_library(USES stream terminal record)
