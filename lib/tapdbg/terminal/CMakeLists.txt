tapdbg_library(USES stream LIBRARIES PkgConfig::utf8proc)
