# The wheel holds an ordinary installation, with the Python environment as its prefix. So `tapdbg` on the PATH is the
# program itself, and no command waits for Python to start.
cmake_minimum_required(VERSION 3.25)
project(tapdbg_wheel LANGUAGES NONE)

set(TAPDBG_BUILD "" CACHE PATH "A finished build to take the programs from; without one they are compiled")
if(NOT TAPDBG_BUILD)
  set(TAPDBG_BUILD ${PROJECT_BINARY_DIR}/release)
  add_custom_target(programs ALL VERBATIM USES_TERMINAL
    COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/../.. -B ${TAPDBG_BUILD} --preset release
      -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DBUILD_TESTING=OFF -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF
    COMMAND ${CMAKE_COMMAND} --build ${TAPDBG_BUILD})
endif()

install(CODE "
  execute_process(COMMAND [[${CMAKE_COMMAND}]] --install [[${TAPDBG_BUILD}]] --prefix [[${SKBUILD_DATA_DIR}]] --strip
    COMMAND_ERROR_IS_FATAL ANY)
")
install(FILES from-wheel DESTINATION ${SKBUILD_DATA_DIR}/libexec/tapdbg)

set(TAPDBG_LICENCES "" CACHE PATH "A folder with the licences of the libraries that the wheel will carry")
if(TAPDBG_LICENCES)
  install(DIRECTORY ${TAPDBG_LICENCES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
