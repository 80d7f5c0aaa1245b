tapdbg_library(USES json terminal watch LIBRARIES nlohmann_json::nlohmann_json Threads::Threads)
