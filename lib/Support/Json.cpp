//===- Json.cpp - Reading JSON from outside -------------------------------===//

#include "qgemm/Support/Json.h"

#include "qgemm/Support/Error.h"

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
