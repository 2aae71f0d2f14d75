pkg_check_modules(libiscsi REQUIRED IMPORTED_TARGET libiscsi)

covol_library(iscsi PUBLIC covol_lun PRIVATE PkgConfig::libiscsi)
