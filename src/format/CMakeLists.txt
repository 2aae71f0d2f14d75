covol_library(format PUBLIC covol_lun)
