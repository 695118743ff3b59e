cardroom_library(cardroom_documents
  PUBLIC absl::status absl::statusor simdjson::simdjson
  PRIVATE cardroom_core_base PkgConfig::yaml nlohmann_json::nlohmann_json)
