tapdbg_library(USES base)
target_link_libraries(tapdbg_config PUBLIC nlohmann_json::nlohmann_json)
