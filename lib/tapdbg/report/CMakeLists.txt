tapdbg_library(USES stream terminal record rows)
tapdbg_embed(tapdbg_report report_page_files ${CMAKE_CURRENT_SOURCE_DIR}/page *.html *.css *.js)
