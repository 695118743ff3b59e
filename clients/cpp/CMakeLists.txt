cardroom_library(cardroom_client PUBLIC cardroom_proto absl::statusor absl::time)
cardroom_program(cardroom-client-example cardroom_client)
