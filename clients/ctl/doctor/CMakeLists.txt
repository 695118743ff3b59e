cardroom_library(cardroom_doctor
  PUBLIC absl::statusor
  PRIVATE cardroom_client cardroom_server cardroom_server_live absl::strings nlohmann_json::nlohmann_json)
