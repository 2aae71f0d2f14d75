covol_library(membership PUBLIC covol_route)
