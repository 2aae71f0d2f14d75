find_package(fmt REQUIRED GLOBAL)
find_package(spdlog REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

covol_library(base PUBLIC fmt::fmt PRIVATE spdlog::spdlog PkgConfig::xxhash)
