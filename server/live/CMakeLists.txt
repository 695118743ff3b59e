cardroom_library(cardroom_server_live
  PUBLIC cardroom_server_engine cardroom_kubeapi
  PRIVATE absl::cleanup nlohmann_json::nlohmann_json)
