find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)
cardroom_library(cardroom_server_rpc
  PUBLIC cardroom_server_engine
  PRIVATE cardroom_access cardroom_proto cardroom_server_admission cardroom_server_session
          "${GRPC_REFLECTION}" nlohmann_json::nlohmann_json)
target_compile_definitions(cardroom_server_rpc PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")
