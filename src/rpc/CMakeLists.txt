find_library(COVOL_GRPC_REFLECTION grpc++_reflection REQUIRED)

covol_library(rpc PUBLIC covol_cluster covol_net PRIVATE covol_rpc_client covol_proto ${COVOL_GRPC_REFLECTION})
# admin.proto has no message that code would name, yet reflection needs its descriptor.
target_link_options(covol_rpc INTERFACE
                    LINKER:--undefined=descriptor_table_covol_2fadmin_2fv1_2fadmin_2eproto)

add_subdirectory(client)
