cardroom_add_subfolders()

cardroom_library(cardroom_server
  PUBLIC absl::statusor absl::time
  PRIVATE cardroom_proto cardroom_server_live cardroom_server_metrics cardroom_server_rpc cardroom_server_snapshot)
cardroom_program(cardroom-server cardroom_server cardroom_server_engine CLI11::CLI11)
target_compile_definitions(cardroom-server PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")
