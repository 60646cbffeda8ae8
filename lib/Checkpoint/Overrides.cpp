//===- Overrides.cpp - What GPTQModel and AutoRound add to a method -------===//

#include "Families.h"

using namespace llvm;
using namespace qgemm;

/// AutoRound's entry for the layer's name, or for the last pattern that
/// matches.
static Expected<Settings> findExtraConfig(const LayerReader &reader) {
  Expected<Settings> extra =
      reader.config.getQuantization().getSection("extra_config");
  if (!extra)
    return extra;
  if (std::optional<Settings> own = extra->findNamed(reader.name))
    return *own;
  for (StringRef pattern :
       reverse(reader.patterns.getPatternKeys(reader.config, *extra))) {
    Expected<bool> matches =
        reader.patterns.matches((".*(" + pattern + ")").str(), reader.name);
    if (!matches)
      return matches.takeError();
    if (*matches)
      return extra->getSection(pattern);
  }
  return Settings();
}

/// Those of the first pattern in `dynamic` that matches the layer, or else its
/// entry in `extra_config`. A pattern that excludes layers does not matter:
/// their tensors are floats.
static Expected<Settings> findOverrides(const LayerReader &reader) {
  Settings common = reader.config.getQuantization();
  Expected<Settings> dynamic = common.getSection("dynamic");
  if (!dynamic)
    return dynamic;
  for (StringRef key : reader.config.getKeysInOrder(*dynamic)) {
    StringRef pattern = key;
    if (pattern.starts_with("-:"))
      continue;
    pattern.consume_front("+:");
    Expected<bool> matches = reader.patterns.matches(pattern, reader.name);
    if (!matches)
      return matches.takeError();
    if (*matches)
      return dynamic->getSection(key);
  }
  return findExtraConfig(reader);
}

Expected<Settings> qgemm::getLayerSettings(const LayerReader &reader) {
  Expected<Settings> overrides = findOverrides(reader);
  if (!overrides)
    return overrides;
  return overrides->over(reader.config.getQuantization());
}

Error qgemm::checkIntegerExport(LayerReader &reader, Settings settings) {
  if (!StringRef(settings.getWord("data_type", "int")).contains("int"))
    return settings.expect("data_type", "int");
  // AutoRound's own packing stores its zeros in another way.
  std::string method = settings.getWord("quant_method");
  if (!StringRef(settings.getWord("packing_format", method)).contains(method))
    return settings.expect("packing_format", method);
  return checkExportedInput(reader, settings);
}

Error qgemm::checkExportedInput(LayerReader &reader, Settings settings) {
  if (settings.isSet("activation"))
    return reader.needWeightOnly("activation");
  if (!is_contained({"16", "32"}, settings.getWord("act_bits", "16")))
    return reader.needWeightOnly("act_bits");
  return Error::success();
}
