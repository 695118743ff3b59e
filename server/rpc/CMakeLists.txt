cardroom_library(cardroom_server_rpc
  PUBLIC cardroom_server_engine
  PRIVATE cardroom_access cardroom_core_usage cardroom_core_what_if cardroom_grpc_proto cardroom_memory
          cardroom_proto cardroom_server_admission cardroom_server_extender cardroom_server_manifests
          cardroom_server_volcano nlohmann_json::nlohmann_json)
target_compile_definitions(cardroom_server_rpc PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")

# The messages of gRPC's own services.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
set(protos grpc/health/v1/health.proto grpc/reflection/v1alpha/reflection.proto)
list(TRANSFORM protos REPLACE "(.+)proto$" "${generated}/\\1pb.cc" OUTPUT_VARIABLE sources)
list(TRANSFORM sources REPLACE "cc$" "h" OUTPUT_VARIABLE headers)
file(MAKE_DIRECTORY "${generated}")
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I . "--cpp_out=${generated}" ${protos}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  DEPENDS ${protos}
  COMMENT "Generating the messages of health and reflection")
add_library(cardroom_grpc_proto STATIC ${sources} ${headers})
set_target_properties(cardroom_grpc_proto PROPERTIES UNITY_BUILD OFF)  # Generated private names clash.
target_include_directories(cardroom_grpc_proto SYSTEM PUBLIC "${generated}")
target_link_libraries(cardroom_grpc_proto PUBLIC protobuf::libprotobuf)
