pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)
tapdbg_header_library(random123 Random123/threefry.h https://github.com/DEShawResearch/random123 v1.14.0)

tapdbg_library(LIBRARIES spdlog::spdlog PkgConfig::utf8proc PkgConfig::xxhash)
target_link_libraries(tapdbg_base PUBLIC random123 fmt::fmt Threads::Threads)
tapdbg_embed(tapdbg_base example_files ${PROJECT_SOURCE_DIR}/configs *.json *.csv *.npy *.py)
