cardroom_library(cardroom_server_admission
  PUBLIC cardroom_server_config
  PRIVATE nlohmann_json::nlohmann_json)
