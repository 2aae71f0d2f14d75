covol_library(tools PUBLIC covol_format PRIVATE covol_catalog)
