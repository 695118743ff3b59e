cardroom_library(cardroom_documents
  PUBLIC absl::status absl::statusor simdjson::simdjson
  PRIVATE PkgConfig::yaml)
