//===- Harness.cpp - Running kernels in tests -----------------------------===//

#include "Harness.h"

#include "qgemm/Harness/GpuDevice.h"
#include "qgemm/Reference/Quantized.h"
#include "qgemm/Simulator/Simulator.h"
#include "qgemm/Support/Error.h"
#include "qgemm/Support/Scalars.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Endian.h"

#include <cmath>

using namespace llvm;
using namespace qgemm;
using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

static Expected<std::unique_ptr<Device>> openDevice(StringRef choice) {
  if (!is_contained({"", "gpu", "sim"}, choice))
    return makeInputError("QGEMM_DEVICE is '{0}', not gpu or sim", choice);
  if (choice != "sim") {
    Expected<std::unique_ptr<Device>> gpu = openGpuDevice();
    if (gpu || choice == "gpu")
      return gpu;
    consumeError(gpu.takeError());
  }
  return createSimulator();
}

Device &test::getDevice() {
  // Never destroyed, since the driver may shut down first.
  static Device *device = [] {
    Device *opened = take(openDevice(std::getenv("QGEMM_DEVICE"))).release();
    std::printf("Device: %s\n", opened->getName().c_str());
    return opened;
  }();
  return *device;
}

GpuGraph test::capture(function_ref<Error()> enqueue) {
  return take(toExpected(GpuGraph::capture(*getDevice().getGpu(), [&] {
    Error error = enqueue();
    return error ? fail(toString(std::move(error))) : Status();
  })));
}

CompileOptions test::getOptions(int64_t m, const std::string &schedule,
                                StringRef arch) {
  CompileOptions options =
      aimAtCard(arch.empty() ? std::getenv("QGEMM_ARCH") : arch);
  options.expectedM = m;
  options.schedule = schedule;
  return options;
}

Problem test::getProblem(StringRef scheme, int64_t n, int64_t k,
                         ElementType output) {
  Problem problem = findScheme(scheme)->getProblem(n, k);
  problem.output = output;
  problem.constantWeights = true;
  return problem;
}

Expected<std::shared_ptr<const Compilation>>
test::compile(const Source &source, const CompileOptions &options) {
  Expected<Compilation> compilation = Compilation::create(source, options);
  if (!compilation)
    return compilation.takeError();
  return std::make_shared<const Compilation>(std::move(*compilation));
}

Expected<std::shared_ptr<const Compilation>>
test::compile(const Source &source, int64_t m, const std::string &schedule) {
  return compile(source, getOptions(m, schedule));
}

Expected<std::unique_ptr<DeviceKernel>>
test::loadKernel(const Source &source, int64_t m, const std::string &schedule) {
  auto compilation = compile(source, m, schedule);
  if (!compilation)
    return compilation.takeError();
  return getDevice().load(*compilation);
}

Expected<Outputs> test::runAll(DeviceKernel &kernel, const Operands &operands,
                               Device &device) {
  Expected<DeviceOperands> placed = DeviceOperands::upload(device, operands);
  if (!placed)
    return placed.takeError();
  if (Error error = placed->run(kernel))
    return error;
  if (Error error = placed->readOutput())
    return error;
  return placed->getOutputs();
}

Expected<Outputs> test::runAll(const Operands &operands,
                               const std::string &schedule) {
  auto kernel = loadKernel(*operands.kernel, operands.m, schedule);
  if (!kernel)
    return kernel.takeError();
  return runAll(**kernel, operands);
}

static Expected<Matrix> getOut(Expected<Outputs> outputs) {
  if (!outputs)
    return outputs.takeError();
  return outputs->at(Operand::Out);
}

Expected<Matrix> test::run(DeviceKernel &kernel, const Operands &operands,
                           Device &device) {
  return getOut(runAll(kernel, operands, device));
}

Expected<Matrix> test::run(const Operands &operands) {
  return getOut(runAll(operands));
}

Matrix test::readBack(const DeviceOperands &placed, Operand operand) {
  const LaunchArguments &arguments = placed.getArguments();
  Matrix matrix =
      take(Matrix::create(placed.getSignature()[operand], arguments.m));
  EXPECT_EQ(getMessage(placed.getDevice().read(arguments[operand].address,
                                               matrix.getBytes())),
            "");
  return matrix;
}

AssertionResult test::isCorrect(const Operands &operands,
                                Expected<Outputs> outputs) {
  std::string verdict;
  if (!outputs) {
    verdict = toString(outputs.takeError());
  } else {
    Check check = Check::compare(Reference::compute(operands), *outputs);
    if (check.passed() && check.skippedRows == 0)
      return AssertionSuccess();
    verdict = check.describe();
  }
  Expected<Source> source = reprint(*operands.kernel);
  return AssertionFailure()
         << verdict << "\nwith M = " << operands.m << " in\n"
         << (source ? source->text : toString(source.takeError()));
}

AssertionResult test::isCorrect(const Operands &operands,
                                Expected<Matrix> output) {
  if (!output)
    return isCorrect(operands, Expected<Outputs>(output.takeError()));
  return isCorrect(operands, Outputs{{Operand::Out, *output}});
}

AssertionResult test::isCorrect(const Problem &problem, int64_t m,
                                ArrayRef<int64_t> counts) {
  Operands operands = take(makeRandomOperands(problem, m, 0, counts));
  return isCorrect(operands, runAll(operands));
}

AssertionResult test::haveSameBits(const Matrix &left, const Matrix &right) {
  for (int64_t row = 0; row < left.getLayout().countAllRows(); ++row)
    if (!left.getRow(row).equals(right.getRow(row)))
      return AssertionFailure() << "row " << row << " differs";
  return AssertionSuccess();
}

/// The bytes of an output that belong to one of M's rows.
static std::vector<uint8_t> gatherRow(const Operands &operands, Operand operand,
                                      const Matrix &matrix, int64_t row) {
  if (operand != Operand::OutScale)
    return matrix.getRow(row).vec();
  const Quantization how = *operands.getQuantization();
  std::vector<uint8_t> bytes;
  for (int64_t block : seq(how.scale->blocking.columns.countBlocks(
           operands.getOutputColumns())))
    append_range(bytes, locateScale(how, matrix, operands.m, row, block));
  return bytes;
}

AssertionResult test::haveSameBits(const Operands &operands,
                                   const Outputs &left, const Outputs &right) {
  LiveRows live(operands);
  for (Operand operand : operands.signature.getOutputs())
    for (const LiveRows::Span &span : live.getSpans())
      for (int64_t row : seq(span.first, span.first + span.count))
        if (gatherRow(operands, operand, left.at(operand), row) !=
            gatherRow(operands, operand, right.at(operand), row))
          return AssertionFailure()
                 << "row " << row << " of " << getName(operand) << " differs";
  return AssertionSuccess();
}

Operands test::makeOnes(const Problem &problem, int64_t m) {
  Operands operands = take(Operands::create(problem, m));
  for (Operand operand : problem.getSignature().getInputs())
    operands[operand].fill(1);
  return operands;
}

std::vector<float> test::listValues(ElementType type, uint32_t step) {
  std::vector<float> values;
  for (uint32_t code = 0; code < 1U << std::min(getBitWidth(type), 16);
       code += step) {
    uint32_t bits = type == ElementType::F32
                        ? code << 16 | (scramble(code) & 0xFFFF)
                        : code;
    std::array<uint8_t, 4> bytes{};
    support::endian::write32le(bytes.data(), bits);
    double value = 0;
    decode(type, bytes.data(), value);
    if (std::isfinite(value))
      values.push_back(static_cast<float>(value));
  }
  return values;
}
