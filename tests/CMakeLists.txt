find_package(Catch2 REQUIRED)
find_program(TAPDBG_TEST_PYTHON python3 HINTS /usr/bin DOC "A Python with pytest, NumPy and pandas")

add_library(test_support INTERFACE)
target_link_libraries(test_support INTERFACE Catch2::Catch2WithMain tapdbg_base)
target_include_directories(test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support INTERFACE TAPDBG_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Tests take longer to optimize than to run.
add_compile_options(-O0)

# One program for each folder that mirrors a library.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(sources)
    add_executable(${folder}_test ${sources})
    target_link_libraries(${folder}_test PRIVATE test_support tapdbg_${folder} Eigen3::Eigen)
    add_test(NAME ${folder} COMMAND ${folder}_test)
  endif()
endforeach()

set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tapdbg)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  file(GENERATE OUTPUT ${program}-emulated CONTENT "#!/bin/sh\nexec '${emulator}' '${program}' \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(program ${program}-emulated)
endif()

# Tests of the binary, as users run it. Those against the frameworks spend their time in Python, where a sanitizer
# finds nothing.
file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} e2e/test_*.py frameworks/test_*.py)
if(TAPDBG_SANITIZE)
  list(FILTER scripts INCLUDE REGEX ^e2e/)
endif()
foreach(script IN LISTS scripts)
  string(REGEX REPLACE "/test_(.*)[.]py" "_\\1" name ${script})
  add_test(NAME ${name} COMMAND ${TAPDBG_TEST_PYTHON} -B -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_property(TEST ${name} PROPERTY ENVIRONMENT
    TAPDBG=${program}
    TAPDBG_PYTHON=${TAPDBG_TEST_PYTHON}
    TAPDBG_SANITIZE=${TAPDBG_SANITIZE}
    LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.txt:print_suppressions=0)
endforeach()
if(NOT TAPDBG_SANITIZE)
  set_tests_properties(e2e_install frameworks_wheel PROPERTIES RESOURCE_LOCK install) # It writes in the build folder.
endif()

tapdbg_add_subfolders(.)
