# Makes the header-only library that has `header` the target `name`. It is the system's if there is one. conda-forge
# lacks some, so otherwise the release `tag` is cloned from `repository`.
function(tapdbg_header_library name header repository tag)
  string(TOUPPER ${name}_INCLUDE_DIR folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    include(FetchContent)
    # Naming a folder that it lacks keeps its own build out of this one.
    FetchContent_Declare(${name} GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR none)
    FetchContent_MakeAvailable(${name})
    set(${folder} ${${name}_SOURCE_DIR}/include)
  endif()
  add_library(${name} INTERFACE)
  if(NOT ${folder} IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    # Only its own folder is shown: the rest of /usr/include would hide the headers of conda's compiler.
    get_filename_component(own ${header} DIRECTORY)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include)
    file(CREATE_LINK ${${folder}}/${own} ${PROJECT_BINARY_DIR}/include/${own} SYMBOLIC)
    target_include_directories(${name} SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include)
  endif()
endfunction()
