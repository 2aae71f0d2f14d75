covol_library(client PUBLIC covol_membership)
