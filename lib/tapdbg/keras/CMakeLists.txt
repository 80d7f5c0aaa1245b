pkg_search_module(hdf5 REQUIRED IMPORTED_TARGET hdf5 hdf5-serial)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
find_library(HDF5_HL_LIBRARY hdf5_hl HINTS ${hdf5_LIBRARY_DIRS} REQUIRED)

tapdbg_library(USES engine LIBRARIES ${HDF5_HL_LIBRARY} PkgConfig::hdf5 PkgConfig::libzip)
