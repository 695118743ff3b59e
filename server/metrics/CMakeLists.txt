cardroom_library(cardroom_server_metrics
  PUBLIC cardroom_server_engine prometheus-cpp::core
  PRIVATE cardroom_http)
target_compile_definitions(cardroom_server_metrics PRIVATE CARDROOM_VERSION="${PROJECT_VERSION}")
