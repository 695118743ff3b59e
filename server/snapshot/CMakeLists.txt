cardroom_library(cardroom_server_snapshot
  PUBLIC cardroom_core_cluster cardroom_documents cardroom_hami absl::time
  PRIVATE cardroom_cel cardroom_core_what_if cardroom_server_watch nlohmann_json::nlohmann_json PkgConfig::re2)
