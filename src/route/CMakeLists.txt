covol_library(route PUBLIC covol_lun covol_protocol)
