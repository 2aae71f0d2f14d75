covol_library(block PUBLIC covol_runtime)
