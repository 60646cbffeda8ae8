//===- ProblemFlags.cpp - The ways to name a problem ----------------------===//

#include "ProblemFlags.h"

#include "qgemm/Formats/Schemes.h"
#include "qgemm/Runner/CaseFile.h"
#include "qgemm/Runtime/Launch.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Files.h"

using namespace llvm;
using namespace qgemm;
using cl::desc;
using cl::value_desc;

ProblemFlags::ProblemFlags()
    : file(cl::Positional, desc("[FILE.mlir]")),
      scheme("scheme", value_desc("name"),
             desc("A named set of formats, such as fp8-block or w4a16")),
      m("m", value_desc("M"), cl::init(128),
        desc("Rows of activations, which the schedule is chosen for (128)")),
      n("n", value_desc("N"),
        desc("With --scheme: the weight's rows, or output channels")),
      k("k", value_desc("K"), desc("With --scheme: the weight's columns")),
      outDtype(
          "out-dtype",
          desc("With --scheme: the output's type (that of 16-bit activations, "
               "or else bf16)"),
          cl::values(clEnumValN(ElementType::BF16, "bf16", "bfloat16"),
                     clEnumValN(ElementType::F16, "f16", "half precision"),
                     clEnumValN(ElementType::F32, "f32", "single precision"))),
      bias("bias", desc("With --scheme: add a bias of the output's type")),
      fastAccumulation("fast-accumulation",
                       desc("With --scheme or --inputs: never promote sums to "
                            "FP32; the error grows with K")),
      inputs("inputs", value_desc("CASE.safetensors"),
             desc("A case file that holds the operands")),
      op("op", value_desc("name"),
         desc("With --inputs: the operation, instead of the metadata's")),
      arch("arch", value_desc("name"), cl::init(CompileOptions().arch),
           desc("The GPU architecture (sm_90a)")),
      schedule("schedule", value_desc("text"),
               desc("All or part of a schedule: 'tile = [128, 128, 128]'")) {}

Error ProblemFlags::checkCombination() const {
  if (file.isGiven() + scheme.isGiven() + inputs.isGiven() != 1)
    return makeInputError("name one problem: FILE.mlir, --scheme NAME -m M "
                          "-n N -k K, or --inputs CASE.safetensors");
  struct Rule {
    const cl::Option &flag;
    bool applies;
    StringRef partner;
  };
  for (auto [flag, applies, partner] :
       {Rule{m, !inputs.isGiven(), "--scheme or FILE.mlir"},
        Rule{n, scheme.isGiven(), "--scheme"},
        Rule{k, scheme.isGiven(), "--scheme"},
        Rule{outDtype, scheme.isGiven(), "--scheme"},
        Rule{bias, scheme.isGiven(), "--scheme"},
        Rule{fastAccumulation, !file.isGiven(), "--scheme or --inputs"},
        Rule{op, inputs.isGiven(), "--inputs"}})
    if (flag.getNumOccurrences() != 0 && !applies)
      return makeInputError("{0}{1} goes only with {2}",
                            flag.ArgStr.size() == 1 ? "-" : "--", flag.ArgStr,
                            partner);
  if (const cl::Option *flag = variant.findGiven(); flag && !scheme.isGiven())
    return makeInputError("--{0} goes only with --scheme", flag->ArgStr);
  return Error::success();
}

Error ProblemFlags::resolveFile(Request &request) const {
  if (StringRef(file).ends_with(".safetensors"))
    return makeInputError("'{0}' is not IR; give a case file with --inputs",
                          file.getValue());
  Expected<std::unique_ptr<MemoryBuffer>> buffer = readFile(file);
  if (!buffer)
    return buffer.takeError();
  request.source = {file, (*buffer)->getBuffer().str()};
  Expected<SourceSummary> summary = summarize(request.source);
  if (!summary)
    return summary.takeError();
  request.problem = summary->problem;
  request.m = summary->m.value_or(m);
  if (m.isGiven() && request.m != m)
    return makeInputError("-m is {0}, but '{1}' fixes M at {2}", m.getValue(),
                          file.getValue(), request.m);
  return toError(checkSizes(request.m, request.problem.n, request.problem.k));
}

Error ProblemFlags::resolveScheme(Request &request) const {
  Expected<const Scheme *> formats = parseScheme(scheme);
  if (!formats)
    return formats.takeError();
  if (!n.isGiven() || !k.isGiven())
    return makeInputError("--scheme needs both -n and -k");
  if (Error error = toError(checkSizes(0, n, k)))
    return error;
  Expected<Variant> changes = variant.resolve(**formats);
  if (!changes)
    return changes.takeError();
  request.m = m;
  Problem &problem = request.problem = (*formats)->getProblem(n, k, *changes);
  if (Error error = toError(checkSizes(m, problem.n, problem.k)))
    return error;
  if (outDtype.isGiven())
    problem.output = outDtype;
  if (bias)
    problem.bias = problem.output;
  problem.fastAccumulation = fastAccumulation;
  problem.constantWeights = true;
  return writeSource(problem).moveInto(request.source);
}

Error ProblemFlags::resolveCase(Request &request) const {
  Expected<Operands> operands = readCase(inputs, op);
  if (!operands)
    return operands.takeError();
  operands->problem.fastAccumulation = fastAccumulation;
  request.problem = operands->problem;
  request.m = operands->m;
  request.operands = std::move(*operands);
  return writeSource(request.problem).moveInto(request.source);
}

Expected<Request> ProblemFlags::resolve() const {
  if (Error error = checkCombination())
    return error;
  Request request;
  if (Error error = file.isGiven()     ? resolveFile(request)
                    : scheme.isGiven() ? resolveScheme(request)
                                       : resolveCase(request))
    return error;
  request.options = {.arch = arch,
                     .expectedM = std::max<int64_t>(request.m, 1),
                     .schedule = schedule};
  return request;
}
