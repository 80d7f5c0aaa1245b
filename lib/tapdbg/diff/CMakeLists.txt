tapdbg_library(USES align stream terminal record)
