find_package(Boost 1.81 REQUIRED COMPONENTS context)

covol_library(sim_loop PUBLIC covol_runtime PRIVATE Boost::context)
target_include_directories(covol_sim_loop PUBLIC ${PROJECT_SOURCE_DIR}/tests)
