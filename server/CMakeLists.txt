cardroom_library(cardroom_server PUBLIC absl::statusor absl::time)
