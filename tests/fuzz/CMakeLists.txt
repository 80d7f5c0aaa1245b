# Each NAME_fuzz.cpp is a target (see target.h), and all of them share one program. docs/architecture.md has the commands.
option(TAPDBG_LIBFUZZER "Drive the fuzz targets with libFuzzer; needs clang, and fuzzer-no-link in TAPDBG_SANITIZE" OFF)

file(GLOB targets CONFIGURE_DEPENDS *_fuzz.cpp)
if(TAPDBG_LIBFUZZER)
  add_executable(fuzz libfuzzer_main.cpp ${targets})
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  add_executable(fuzz mutation_main.cpp ${targets})
  foreach(target IN LISTS targets)
    get_filename_component(name ${target} NAME_WE)
    string(REPLACE _fuzz "" name ${name})
    add_test(NAME fuzz_${name} COMMAND fuzz ${name})
  endforeach()
endif()
target_include_directories(fuzz PRIVATE ..)
target_compile_definitions(fuzz PRIVATE TAPDBG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# A target links the libraries whose headers it includes.
foreach(target IN LISTS targets)
  file(STRINGS ${target} includes REGEX "^#include \"tapdbg/")
  list(TRANSFORM includes REPLACE "^#include \"tapdbg/([a-z]+)/.*" "tapdbg_\\1")
  target_link_libraries(fuzz PRIVATE ${includes})
endforeach()
