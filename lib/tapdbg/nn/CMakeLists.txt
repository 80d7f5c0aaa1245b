tapdbg_library(USES config lang LIBRARIES Eigen3::Eigen)
set_source_files_properties(orthogonal.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tapdbg_embed(tapdbg_nn network_formulas ${CMAKE_CURRENT_SOURCE_DIR}/formulas *.expr)
