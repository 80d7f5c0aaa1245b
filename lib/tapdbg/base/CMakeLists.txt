pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_path(RANDOM123_INCLUDE_DIR Random123/threefry.h REQUIRED)

tapdbg_library(LIBRARIES spdlog::spdlog PkgConfig::xxhash)
target_link_libraries(tapdbg_base PUBLIC fmt::fmt Threads::Threads)
target_include_directories(tapdbg_base SYSTEM PUBLIC ${RANDOM123_INCLUDE_DIR})
tapdbg_embed(tapdbg_base example_files ${PROJECT_SOURCE_DIR}/configs *.json *.csv *.npy *.py)
