covol_library(cli PUBLIC covol_base
              PRIVATE covol_daemon covol_platform covol_rpc_client CLI11::CLI11)

add_executable(covol main.cpp)
target_link_libraries(covol PRIVATE covol_cli)
