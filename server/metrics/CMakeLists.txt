cardroom_library(cardroom_server_metrics
  PUBLIC cardroom_http cardroom_memory cardroom_server_engine prometheus-cpp::core
  PRIVATE cardroom_core_usage)
target_compile_definitions(cardroom_server_metrics PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")
