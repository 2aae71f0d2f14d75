find_package(tomlplusplus REQUIRED)

covol_library(config PUBLIC covol_base PRIVATE tomlplusplus::tomlplusplus)
