tapdbg_library(USES plan)
tapdbg_embed(tapdbg_lang builtin_formulas ${CMAKE_CURRENT_SOURCE_DIR}/formulas *.expr)
