find_package(Protobuf REQUIRED GLOBAL)
pkg_check_modules(grpc REQUIRED IMPORTED_TARGET GLOBAL grpc++)
find_program(COVOL_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated "")
foreach(api covol/admin/v1/admin covol/peer/v1/peer)
  set(outputs ${api}.pb.cc ${api}.pb.h ${api}.grpc.pb.cc ${api}.grpc.pb.h)
  list(TRANSFORM outputs PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc --proto_path=${CMAKE_CURRENT_SOURCE_DIR}
            --cpp_out=${CMAKE_CURRENT_BINARY_DIR} --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
            --plugin=protoc-gen-grpc=${COVOL_GRPC_PLUGIN} ${CMAKE_CURRENT_SOURCE_DIR}/${api}.proto
    DEPENDS ${api}.proto
    VERBATIM)
  list(APPEND generated ${outputs})
endforeach()

add_library(covol_proto STATIC ${generated})
target_include_directories(covol_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(covol_proto PUBLIC protobuf::libprotobuf PkgConfig::grpc)
# Generated code is not ours to mend.
target_compile_options(covol_proto PRIVATE -w)
