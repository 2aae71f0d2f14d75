covol_library(sim_target PUBLIC covol_lun covol_sim_loop)
