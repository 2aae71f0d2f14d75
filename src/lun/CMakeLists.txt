covol_library(lun PUBLIC covol_runtime)
add_subdirectory(iscsi)
