pkg_check_modules(libedit REQUIRED libedit)

# As shared libraries, libedit and the three that it needs would lengthen the start of every command.
set(editor_libraries)
if(bsd IN_LIST libedit_STATIC_LIBRARIES)
  list(APPEND libedit_STATIC_LIBRARIES md) # libbsd needs it, and libedit.pc does not say so.
endif()
foreach(name IN LISTS libedit_STATIC_LIBRARIES)
  find_library(EDITOR_LIBRARY_${name} NAMES lib${name}.a ${name} HINTS ${libedit_STATIC_LIBRARY_DIRS} REQUIRED)
  list(APPEND editor_libraries ${EDITOR_LIBRARY_${name}})
endforeach()

tapdbg_library(USES sinks record LIBRARIES ${editor_libraries})
target_include_directories(tapdbg_debug SYSTEM PRIVATE ${libedit_INCLUDEDIR})
