tapdbg_library(USES output watch LIBRARIES nlohmann_json::nlohmann_json Threads::Threads)
