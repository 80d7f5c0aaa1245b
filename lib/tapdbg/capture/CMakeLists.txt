tapdbg_library(USES host)
tapdbg_embed(tapdbg_capture capture_files ${CMAKE_CURRENT_SOURCE_DIR} *.py)
