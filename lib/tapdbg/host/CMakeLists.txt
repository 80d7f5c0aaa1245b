tapdbg_library(USES lang)
tapdbg_embed(tapdbg_host host_files ${CMAKE_CURRENT_SOURCE_DIR} *.py)
