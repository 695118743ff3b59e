#include "server/snapshot/json_text.h"

#include "adapters/kube/field.h"

namespace cardroom::snapshot {

std::string ScalarText(simdjson::dom::element value) {
  if (int64_t number = 0; !value.get(number)) return std::to_string(number);
  if (bool truth = false; !value.get(truth)) return truth ? "true" : "false";
  return kube::FieldReader(value).root().String();
}

}  // namespace cardroom::snapshot
