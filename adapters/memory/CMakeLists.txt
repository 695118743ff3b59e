cardroom_library(cardroom_memory PUBLIC absl::status PRIVATE absl::strings Threads::Threads)
