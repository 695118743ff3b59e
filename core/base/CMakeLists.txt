cardroom_library(cardroom_core_base
  PUBLIC absl::flat_hash_map absl::flat_hash_set absl::btree absl::inlined_vector absl::function_ref
         absl::int128 absl::span absl::status absl::statusor absl::strings absl::str_format absl::time)
