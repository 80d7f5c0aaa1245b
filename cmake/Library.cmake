# Adds each folder under `parent` that has a CMakeLists.txt.
function(tapdbg_add_subfolders parent)
  file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${parent}/*/CMakeLists.txt)
  foreach(list IN LISTS lists)
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# Makes the current folder the library tapdbg_<folder>. USES names the folders whose headers it may include, which
# `./dev lint` holds it to. LIBRARIES are outside libraries that its headers do not mention.
function(tapdbg_library)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  get_filename_component(name ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(tapdbg_${name} STATIC ${sources})
  list(TRANSFORM arg_USES PREPEND tapdbg_)
  target_link_libraries(tapdbg_${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
  target_include_directories(tapdbg_${name} PUBLIC ${PROJECT_SOURCE_DIR}/lib)
endfunction()
