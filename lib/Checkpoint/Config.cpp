//===- Config.cpp - How a checkpoint says it is quantised -----------------===//

#include "Config.h"

#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"
#include "qgemm/Support/Json.h"
#include "qgemm/Support/Safetensors.h"

#include "llvm/Support/FileSystem.h"

using namespace llvm;
using namespace qgemm;

/// Takes the string that `text` begins with, quotes included.
static StringRef consumeString(StringRef &text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"')
    end += text[end] == '\\' ? 2 : 1;
  StringRef string = text.take_front(end + 1);
  text = text.drop_front(string.size());
  return string;
}

static std::string toStrictJson(StringRef text,
                                function_ref<void(StringRef)> visitKey) {
  std::string strict;
  while (!text.empty()) {
    if (text.front() == '"') {
      StringRef string = consumeString(text);
      strict += string;
      if (visitKey && text.ltrim().starts_with(':'))
        if (auto key = expectedToOptional(json::parse<std::string>(string)))
          visitKey(*key);
    } else if (text.consume_front("NaN") || text.consume_front("Infinity") ||
               text.consume_front("-Infinity")) {
      strict += "null";
    } else {
      strict += text.front();
      text = text.drop_front();
    }
  }
  return strict;
}

Expected<json::Object>
qgemm::readJsonFile(StringRef path, function_ref<void(StringRef)> visitKey) {
  if (isStream(path))
    return makeInputError("cannot read '{0}': it is not a file", path);
  std::string text;
  if (Error error = readTextFile(path).moveInto(text))
    return error;
  if (isGitLfsPointer(text))
    return makeInputError("'{0}' is a Git LFS pointer, not the file itself",
                          path);
  return parseJsonObject(toStrictJson(text, visitKey), "'" + path.str() + "'");
}

Expected<json::Object> Config::readObject(StringRef path) {
  paths.push_back(path.str());
  return readJsonFile(path, [&](StringRef key) {
    keyPlaces.try_emplace(key, keyPlaces.size());
  });
}

/// The method that `settings` name, under the one name that we use for it.
static std::string getMethod(Settings settings, StringRef fallback) {
  std::string method = settings.getWord(
      "quant_method",
      settings.getWord("method",
                       settings.find("quant_algo") ? "modelopt" : fallback));
  if (method.starts_with("modelopt_"))
    return "modelopt";
  if (is_contained({"auto_round", "intel/auto-round"}, method))
    return "auto-round";
  return method == "compressed_tensors" ? "compressed-tensors" : method;
}

/// Gives `settings` that method, however the key was spelled.
static void setMethod(json::Object &settings, const std::string &method) {
  for (auto &[key, value] : settings)
    if (StringRef(key).equals_insensitive("quant_method"))
      value = method;
  settings["quant_method"] = method;
}

/// ModelOpt may keep its keys one level down.
static void flatten(json::Object &settings) {
  json::Object *nested = settings.getObject("quantization");
  if (!nested)
    return;
  json::Object keys = std::move(*nested);
  settings.erase("quantization");
  for (auto &[key, value] : keys)
    settings.try_emplace(key, std::move(value));
}

Error Config::addSideFile(StringRef path, StringRef method) {
  if (!sys::fs::exists(path))
    return Error::success();
  Expected<json::Object> file = readObject(path);
  if (!file)
    return file.takeError();
  json::Object *nested = file->getObject("quantization");
  json::Object &side = nested ? *nested : *file;
  std::string named = getMethod(Settings(&side), method);
  // One of another method was left behind by an earlier conversion.
  if (named.empty() ||
      getQuantization().getWord("quant_method", named) != named)
    return Error::success();
  // No tensor's shape would show which of the two is right.
  for (StringRef key : {"checkpoint_format", "format", "quant_algo"}) {
    std::string ours = getQuantization().getWord(key);
    std::string theirs = Settings(&side).getWord(key);
    if (!ours.empty() && !theirs.empty() && ours != theirs)
      return makeInputError("'{0}' is {1} in config.json, but {2} in '{3}'",
                            key, quote(ours), quote(theirs), path);
  }
  for (auto &[key, value] : side)
    if (!getQuantization().find(key))
      quantization[key] = std::move(value);
  setMethod(quantization, named);
  return Error::success();
}

Expected<Config> Config::read(StringRef folder) {
  Config config;
  if (Error error = config.readObject((folder + "/config.json").str())
                        .moveInto(config.model))
    return error;
  Expected<Settings> text = config.getModel().getSection("text_config");
  if (!text)
    return text.takeError();
  for (auto [parent, key] :
       {std::pair{config.getModel(), "quantization_config"},
        {*text, "quantization_config"},
        {config.getModel(), "compression_config"}}) {
    Expected<Settings> section = parent.getSection(key);
    if (!section)
      return section.takeError();
    if (config.quantization.empty() && !section->empty())
      config.quantization = *parent.find(key)->getAsObject();
  }
  flatten(config.quantization);
  if (std::string method = getMethod(config.getQuantization(), "");
      !method.empty())
    setMethod(config.quantization, method);
  for (auto [name, method] : {std::pair{"quantize_config.json", "gptq"},
                              {"quant_config.json", "awq"},
                              {"hf_quant_config.json", "modelopt"},
                              {"quantization_config.json", ""}})
    if (Error error = config.addSideFile((folder + "/" + name).str(), method))
      return error;
  return config;
}

std::vector<StringRef> Config::getKeysInOrder(Settings settings) const {
  std::vector<StringRef> keys = settings.getKeys();
  sort(keys, [&](StringRef left, StringRef right) {
    return keyPlaces.lookup(left) < keyPlaces.lookup(right);
  });
  return keys;
}
