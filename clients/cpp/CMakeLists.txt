cardroom_library(cardroom_client PUBLIC cardroom_proto absl::statusor absl::time
  PRIVATE $<BUILD_INTERFACE:cardroom_access>)
# The archive holds these objects too, so that it needs nothing else of ours but the messages.
target_sources(cardroom_client PRIVATE $<TARGET_OBJECTS:cardroom_access>)
cardroom_program(cardroom-client-example cardroom_client)
