cardroom_library(cardroom_kubeapi
  PUBLIC absl::status absl::statusor absl::time simdjson::simdjson Threads::Threads
  PRIVATE CURL::libcurl absl::strings absl::cleanup absl::random_random nlohmann_json::nlohmann_json)
