//===- OptionFlags.cpp - Options as a tool's flags ------------------------===//

#include "OptionFlags.h"

#include "qgemm/Tools/Tool.h"

using namespace llvm;
using namespace qgemm;

namespace {
/// `T` decides only whether a value is expected, and how --help shows it.
template <typename T>
class OptionFlag : public Flag<T> {
public:
  explicit OptionFlag(qgemm::Option &option)
      : Flag<T>(option.name, cl::value_desc(option.placeholder),
                cl::desc(option.help)),
        option(option) {}

private:
  bool handleOccurrence(unsigned, StringRef, StringRef text) override {
    Error error = option.set(text);
    return error && this->error(toString(std::move(error)));
  }

  qgemm::Option &option;
};

enum class AnyWord : uint8_t {};
} // namespace

static std::unique_ptr<cl::Option> makeFlag(qgemm::Option &option) {
  if (option.isSwitch())
    return std::make_unique<OptionFlag<bool>>(option);
  if (option.getWords().empty())
    return std::make_unique<OptionFlag<std::string>>(option);
  auto flag = std::make_unique<OptionFlag<AnyWord>>(option);
  for (auto [name, help] : option.getWords())
    flag->getParser().addLiteralOption(name, AnyWord(), help);
  return flag;
}

OptionFlags qgemm::makeFlags(const OptionList &list) {
  OptionFlags flags;
  for (qgemm::Option *option : list.getOptions())
    flags.push_back(makeFlag(*option));
  return flags;
}
