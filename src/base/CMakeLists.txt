find_package(fmt REQUIRED GLOBAL)
find_package(spdlog REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

covol_library(base PUBLIC fmt::fmt PRIVATE spdlog::spdlog PkgConfig::xxhash)

include(CheckLibraryExists)
check_library_exists(xxhash XXH3_64bits_withSeed_dispatch "" COVOL_XXHASH_DISPATCH)
if(COVOL_XXHASH_DISPATCH)
  target_compile_definitions(covol_base PRIVATE COVOL_XXHASH_DISPATCH)
endif()
