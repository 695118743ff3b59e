cardroom_library(cardroom_server_journal
  PUBLIC cardroom_core_model cardroom_server_threads
  PRIVATE cardroom_core_plan cardroom_documents spdlog::spdlog nlohmann_json::nlohmann_json)
