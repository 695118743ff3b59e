cardroom_library(cardroom_http
  PUBLIC cardroom_access cardroom_memory
  PRIVATE cardroom_core_base cardroom_documents PkgConfig::microhttpd PkgConfig::gnutls Threads::Threads)
