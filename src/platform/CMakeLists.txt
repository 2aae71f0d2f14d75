covol_library(platform PUBLIC covol_base)
