covol_library(volume PUBLIC covol_client PRIVATE covol_coordinator)
