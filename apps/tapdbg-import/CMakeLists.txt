# A program of its own, so that no other command waits for HDF5 and its many libraries to load.
add_executable(tapdbg-import main.cpp)
target_link_libraries(tapdbg-import PRIVATE tapdbg_keras)
install(TARGETS tapdbg-import DESTINATION libexec/tapdbg)
