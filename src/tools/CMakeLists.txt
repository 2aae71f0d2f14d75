pkg_check_modules(blkid REQUIRED IMPORTED_TARGET blkid)

covol_library(tools PUBLIC covol_format PRIVATE covol_catalog PkgConfig::blkid)
