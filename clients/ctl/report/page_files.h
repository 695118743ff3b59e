// The files in page/, which the build embeds. Those of one kind are joined in the order of their names.
#pragma once

namespace cardroom::report {

extern const char* const kHtml;
extern const char* const kStyle;
extern const char* const kScript;

}  // namespace cardroom::report
