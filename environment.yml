# What building tapdbg needs, for a Linux other than Debian 12. docs/install.md has the commands.
name: tapdbg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - pkg-config
  - git
  - cli11
  - eigen
  - fast_float
  - fmt
  - hdf5
  - libedit
  - libhwy
  - libutf8proc
  - libzip
  - nlohmann_json
  - simdjson
  - spdlog>=1.11 # Earlier builds bring a fmt of their own.
  - xxhash
  - zlib
  - numpy # For --function.
