# What the covol command needs of gRPC, without the daemon's libraries.
covol_library(rpc_client PUBLIC covol_proto covol_security PRIVATE covol_platform)
