find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
cardroom_library(cardroom_server_rpc
  PUBLIC cardroom_server_engine
  PRIVATE cardroom_access cardroom_health_proto cardroom_memory cardroom_proto cardroom_server_admission
          cardroom_server_session "${GRPC_REFLECTION}" nlohmann_json::nlohmann_json)
target_compile_definitions(cardroom_server_rpc PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")

set(health "${CMAKE_CURRENT_BINARY_DIR}/generated/grpc/health/v1/health.pb")
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/generated")
add_custom_command(
  OUTPUT "${health}.cc" "${health}.h"
  COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}" "--cpp_out=${CMAKE_CURRENT_BINARY_DIR}/generated"
          "${CMAKE_CURRENT_SOURCE_DIR}/grpc/health/v1/health.proto"
  DEPENDS grpc/health/v1/health.proto
  COMMENT "Generating grpc/health/v1/health")
add_library(cardroom_health_proto STATIC "${health}.cc" "${health}.h")
target_include_directories(cardroom_health_proto SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(cardroom_health_proto PUBLIC protobuf::libprotobuf)
