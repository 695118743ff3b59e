cardroom_library(cardroom_kubeapi
  PUBLIC absl::status absl::statusor absl::time simdjson::simdjson Threads::Threads
  PRIVATE cardroom_core_base cardroom_documents CURL::libcurl absl::strings absl::cleanup absl::cord absl::random_random nlohmann_json::nlohmann_json)
