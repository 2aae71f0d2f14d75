find_library(COVOL_GRPC_REFLECTION grpc++_reflection REQUIRED)

covol_library(rpc PUBLIC covol_cluster PRIVATE covol_rpc_client covol_proto ${COVOL_GRPC_REFLECTION})

add_subdirectory(client)
