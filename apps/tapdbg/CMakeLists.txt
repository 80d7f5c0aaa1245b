file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tapdbg ${sources})
target_link_libraries(tapdbg PRIVATE
  CLI11::CLI11
  tapdbg_capture
  tapdbg_debug
  tapdbg_diff
  tapdbg_doctor
  tapdbg_host
  tapdbg_record
  tapdbg_report
  tapdbg_rows
  tapdbg_sinks
  tapdbg_stream
  tapdbg_watch
)
target_compile_definitions(tapdbg PRIVATE TAPDBG_VERSION="${PROJECT_VERSION}")
add_dependencies(tapdbg tapdbg-import)
install(TARGETS tapdbg)
