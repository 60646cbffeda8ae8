//===- Json.cpp - Reading JSON from outside -------------------------------===//

#include "qgemm/Support/Json.h"

#include "qgemm/Support/Error.h"

#include "llvm/Support/ConvertUTF.h"

using namespace llvm;
using namespace qgemm;

/// The JSON parser recurses, so deep nesting would overflow the stack.
static bool nestsTooDeeply(StringRef text) {
  constexpr int maxDepth = 16;
  int depth = 0;
  bool inString = false;
  for (size_t index = 0; index < text.size() && depth <= maxDepth; ++index) {
    char character = text[index];
    if (character == '"')
      inString = !inString;
    else if (inString)
      index += character == '\\';
    else if (character == '[' || character == '{')
      ++depth;
    else if (character == ']' || character == '}')
      --depth;
  }
  return depth > maxDepth;
}

Expected<json::Object> qgemm::parseJsonObject(StringRef text, StringRef name) {
  if (nestsTooDeeply(text))
    return makeInputError("{0} nests too deeply", name);
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return makeInputError("{0} is not JSON: {1}", name,
                          toString(value.takeError()));
  json::Object *object = value->getAsObject();
  if (!object)
    return makeInputError("{0} is not a JSON object", name);
  return std::move(*object);
}

/// C0 and C1, Unicode's line breaks, and its changes of direction.
static bool isControl(UTF32 code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) ||
         (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string qgemm::escapeControls(StringRef text) {
  std::string escaped;
  while (!text.empty()) {
    const UTF8 *next = text.bytes_begin();
    UTF32 code = 0;
    bool isValid = convertUTF8Sequence(&next, text.bytes_end(), &code,
                                       strictConversion) == conversionOK;
    size_t length = isValid ? next - text.bytes_begin() : 1;
    if (isValid && !isControl(code))
      escaped += text.take_front(length);
    else
      escaped += formatv("\\u{0:x-4}", isValid ? code : UNI_REPLACEMENT_CHAR);
    text = text.drop_front(length);
  }
  return escaped;
}
