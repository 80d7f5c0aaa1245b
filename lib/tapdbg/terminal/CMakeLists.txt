tapdbg_library(USES formats stream LIBRARIES PkgConfig::utf8proc)
