cardroom_library(cardroom_shim
  PUBLIC cardroom_access cardroom_client cardroom_documents
  PRIVATE Boost::headers spdlog::spdlog Threads::Threads)
cardroom_program(cardroom-shim cardroom_shim CLI11::CLI11 spdlog::spdlog)
target_compile_definitions(cardroom-shim PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")
