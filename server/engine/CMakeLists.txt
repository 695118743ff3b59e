cardroom_library(cardroom_server_engine
  PUBLIC cardroom_server_config Threads::Threads
  PRIVATE spdlog::spdlog nlohmann_json::nlohmann_json)
