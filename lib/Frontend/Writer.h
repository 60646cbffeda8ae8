//===- Writer.h - A problem's ops, as text ----------------------*- C++ -*-===//

#ifndef QGEMM_LIB_FRONTEND_WRITER_H
#define QGEMM_LIB_FRONTEND_WRITER_H

#include "qgemm/Frontend/Problem.h"

#include <map>
#include <ostream>

namespace qgemm {

/// As the dialect types it.
std::string spell(const TensorShape &shape);

class Writer {
public:
  struct Value {
    std::string name;
    TensorShape shape;
  };

  /// `suffix` ends each name, so that several problems can share a function.
  Writer(const Problem &problem, std::ostream &text, std::string suffix = "")
      : problem(problem), signature(problem.getSignature()), text(text),
        suffix(std::move(suffix)) {}

  const Signature &getSignature() const { return signature; }
  Value get(Operand operand) const;
  /// The operand is a value that something else names.
  void bind(Operand operand, const std::string &name) { names[operand] = name; }
  /// As a list of arguments, or of results.
  void declare(const std::vector<Operand> &operands);

  Value multiply();
  /// Its results have the names of the problem's outputs.
  void quantize(const Value &input, const Quantization &how);
  /// The whole problem, as a function of its own.
  void write();

private:
  /// " keyword %value : type", if there is such an operand.
  void mention(const char *keyword, Operand operand);
  void mentionGroups();
  void mentionIf(bool holds, const char *keyword) {
    text << (holds ? std::string(" ") + keyword : "");
  }

  Value dequantize(Operand codes, const Format &format);
  Value gate(const Value &input);
  /// The scale that each row would have by itself.
  Value findRowScales(const Value &input, const Quantization &how);

  Problem problem;
  Signature signature;
  std::ostream &text;
  std::string suffix;
  std::map<Operand, std::string> names;
};

} // namespace qgemm

#endif // QGEMM_LIB_FRONTEND_WRITER_H
