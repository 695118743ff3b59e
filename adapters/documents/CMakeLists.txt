cardroom_library(cardroom_documents
  PUBLIC absl::status absl::statusor simdjson::simdjson
  PRIVATE PkgConfig::yaml nlohmann_json::nlohmann_json)
