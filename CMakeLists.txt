cmake_minimum_required(VERSION 3.25)
project(tapdbg VERSION 0.2.0 DESCRIPTION "A command-line debugger for neural-network training runs" LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

option(BUILD_TESTING "Build the tests" ON)
set(TAPDBG_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

# A multiply and an add fuse only where the source says so: the same-bits promise depends on it.
add_compile_options(-ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-restrict) # GCC 12 reports overlaps inside std::string that cannot happen (GCC bug 105329).
  add_compile_options(-Wno-subobject-linkage) # Unity builds include sources, which GCC then takes for headers.
endif()
if(TAPDBG_SANITIZE)
  add_compile_options(-fsanitize=${TAPDBG_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TAPDBG_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(PkgConfig REQUIRED)
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12.2)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE) # Keeps fmt::format in fmt/core.h, the quick header of fmt 9.
endif()

include(GNUInstallDirs)
include(cmake/Library.cmake)
include(cmake/Embed.cmake)
include(cmake/HeaderLibrary.cmake)

tapdbg_add_subfolders(lib/tapdbg)
tapdbg_add_subfolders(apps)
include(cmake/Packaging.cmake)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
