cardroom_library(cardroom_server_journal
  PUBLIC cardroom_core_model Threads::Threads
  PRIVATE cardroom_documents spdlog::spdlog nlohmann_json::nlohmann_json)
