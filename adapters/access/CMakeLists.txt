find_package(OpenSSL REQUIRED)
cardroom_library(cardroom_access PUBLIC absl::statusor absl::time OpenSSL::SSL PRIVATE cardroom_core_base)
