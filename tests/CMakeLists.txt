add_subdirectory(support)

covol_test(base unit/base unit covol_base)
covol_test(runtime unit/runtime unit covol_sim_loop)
