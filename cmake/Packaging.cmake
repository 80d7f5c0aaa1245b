# What `cmake --install` puts beside the two programs, and the packages that CPack makes of it all. Nothing installed
# knows its prefix, so the tree can be moved.

# The program writes its own man page and schema.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
install(CODE "
  execute_process(COMMAND [[$<TARGET_FILE:tapdbg>]] generate man COMMAND gzip -9n
    OUTPUT_FILE [[${generated}/tapdbg.1.gz]] COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND [[$<TARGET_FILE:tapdbg>]] generate schema
    OUTPUT_FILE [[${generated}/tapdbg.schema.json]] COMMAND_ERROR_IS_FATAL ANY)
")

install(FILES ${generated}/tapdbg.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${generated}/tapdbg.schema.json DESTINATION ${CMAKE_INSTALL_DATADIR}/tapdbg)
install(DIRECTORY configs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/tapdbg/examples PATTERN __pycache__ EXCLUDE)
install(FILES README.md CONTRIBUTING.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES packaging/tapdbg.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME tapdbg)
# Debian's zsh looks in the first under /usr, and every zsh in the second under its own prefix and /usr/local.
foreach(folder vendor-completions site-functions)
  install(FILES packaging/tapdbg.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${folder} RENAME _tapdbg)
endforeach()

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The tapdbg developers <tapdbg@example.invalid>" CACHE STRING "The .deb's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "Takes a Keras, TensorFlow or PyTorch script, and names every tensor of a training step.
Any of them can be watched, at any step, live or in a recording, and a NaN is traced to its line.")
set(CPACK_PACKAGE_FILE_NAME tapdbg-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS python3-numpy) # For scripts and --function.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "jq, dataset-fashion-mnist")
include(CPack)
