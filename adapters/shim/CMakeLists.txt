cardroom_library(cardroom_shim
  PUBLIC cardroom_client cardroom_documents cardroom_http
  PRIVATE nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
cardroom_program(cardroom-shim cardroom_shim cardroom_core_base CLI11::CLI11 spdlog::spdlog)
target_compile_definitions(cardroom-shim PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")
