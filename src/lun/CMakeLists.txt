covol_library(lun PUBLIC covol_runtime)
