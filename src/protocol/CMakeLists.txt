covol_library(protocol PUBLIC covol_format)
