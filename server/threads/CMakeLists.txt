cardroom_library(cardroom_server_threads PUBLIC absl::core_headers absl::time Threads::Threads)
