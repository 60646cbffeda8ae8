//===- Json.h - Reading JSON from outside -----------------------*- C++ -*-===//

#ifndef QGEMM_SUPPORT_JSON_H
#define QGEMM_SUPPORT_JSON_H

#include "llvm/Support/JSON.h"

namespace qgemm {

/// Refuses more than 16 levels of nesting. Errors begin with `name`.
llvm::Expected<llvm::json::Object> parseJsonObject(llvm::StringRef text,
                                                   llvm::StringRef name);

/// Spells as `\u001b` whatever in `text` would move a terminal's cursor, change
/// its state or reorder a line. Inside a JSON string, the meaning is the same.
std::string escapeControls(llvm::StringRef text);

} // namespace qgemm

#endif // QGEMM_SUPPORT_JSON_H
