//===- StrideTest.cpp - Operands that are slices of wider buffers ---------===//

#include "Flavors.h"

#include "qgemm/Support/Scalars.h"

using namespace llvm;
using namespace qgemm;
using namespace qgemm::test;

namespace {
/// A matrix whose rows lie `stride` bytes apart, `offset` bytes into a buffer
/// that is otherwise poisoned. A row's room is left between planes.
class Slice {
public:
  Slice(const Matrix &matrix, int64_t stride, int64_t offset = 0)
      : view{0, stride, (matrix.getLayout().rows + 1) * stride},
        matrix(matrix) {
    const DenseStrides &layout = matrix.getLayout();
    size_t bytes =
        offset + locate(layout.countAllRows() - 1) + layout.getRowBytes();
    buffer = take(DeviceBuffer::create(getDevice(), bytes));
    view.address = buffer.getAddress() + offset;
    EXPECT_EQ(
        getMessage(getDevice().fill(buffer.getAddress(), bytes, poisonByte)),
        "");
  }

  void write() const {
    for (int64_t row = 0; row < matrix.getLayout().countAllRows(); ++row)
      ASSERT_OK(getDevice().write(locate(row), matrix.getRow(row)));
  }
  void read() const {
    for (int64_t row = 0; row < matrix.getLayout().countAllRows(); ++row)
      ASSERT_OK(getDevice().read(locate(row), matrix.getRow(row)));
  }
  uint64_t locate(int64_t row) const {
    int64_t rows = matrix.getLayout().rows;
    return view.address + row / rows * view.planeStride +
           row % rows * view.rowStride;
  }

  OperandView view;

private:
  Matrix matrix;
  DeviceBuffer buffer;
};
} // namespace

/// Runs `kernel` with one operand in a slice, and returns the output.
static Expected<Matrix> runSliced(DeviceKernel &kernel,
                                  const Operands &operands, Operand operand,
                                  int64_t stride, int64_t offset = 0) {
  DeviceOperands placed = take(DeviceOperands::upload(getDevice(), operands));
  bool isOutput = operand == Operand::Out;
  Slice slice(isOutput ? placed.getOutput() : readBack(placed, operand), stride,
              offset);
  if (!isOutput)
    slice.write();
  LaunchArguments arguments = placed.getArguments();
  arguments[operand] = slice.view;
  if (Error error = placed.poisonOutput())
    return error;
  if (Error error = kernel.launch(arguments, Ordering::Full))
    return error;
  if (isOutput)
    slice.read();
  else if (Error error = placed.readOutput())
    return error;
  return placed.getOutput();
}

TEST(Ragged, ASliceGivesTheBitsOfItsPackedCopy) {
  Problem problem = getProblem("fp8-block", 136, 512);
  for (int64_t m : {5, 130}) {
    Operands operands = take(makeRandomOperands(problem, m));
    auto kernel = take(loadKernel(problem, m));
    Matrix packed = take(run(*kernel, operands));
    EXPECT_TRUE(isCorrect(operands, packed));
    for (Operand operand : problem.getSignature().getOperands())
      EXPECT_TRUE(haveSameBits(
          packed, take(runSliced(*kernel, operands, operand, 576, 64))))
          << getName(operand);
  }
}

TEST(Ragged, AMovedSliceIsRefusedUnlessCompiledFor) {
  Problem problem = getProblem("fp8-block", 128, 512);
  Operands operands = take(makeRandomOperands(problem, 20));
  EXPECT_ERROR(
      runSliced(*take(loadKernel(problem, 20)), operands, Operand::A, 576, 1),
      "operand 'a' has an address that is 1 past a multiple of 16");

  problem.alignments[static_cast<size_t>(Operand::A)] = 1;
  EXPECT_TRUE(isCorrect(operands, runSliced(*take(loadKernel(problem, 20)),
                                            operands, Operand::A, 576, 1)));
}

TEST_P(RaggedFlavor, ASliceGivesTheBitsOfItsPackedCopy) {
  Operands operands = take(makeRandomOperands(getProblem(136, 256), 5));
  auto kernel = take(loadKernel(*operands.kernel, operands.m));
  Matrix packed = take(run(*kernel, operands));
  EXPECT_TRUE(isCorrect(operands, packed));
  for (Operand operand : getPassedOperands(*operands.kernel)) {
    DenseStrides layout(operands.kernel->getPacked()[operand], operands.m);
    EXPECT_TRUE(
        haveSameBits(packed, take(runSliced(*kernel, operands, operand,
                                            layout.rowStride + 128, 64))))
        << getName(operand);
  }
}

TEST_P(RaggedFlavor, AMovedSliceIsRefusedUnlessCompiledFor) {
  Problem problem = getProblem(128, 256);
  Operands operands = take(makeRandomOperands(problem, 20));
  EXPECT_ERROR(
      runSliced(*take(loadKernel(problem, 20)), operands, Operand::A, 576, 2),
      "operand 'a' has an address that is 2 past a multiple of 16");

  problem.alignments[static_cast<size_t>(Operand::A)] = 2;
  EXPECT_TRUE(isCorrect(operands, runSliced(*take(loadKernel(problem, 20)),
                                            operands, Operand::A, 576, 2)));
}

/// Runs `problem` packed, and then with every operand in a slice.
static void expectSlicesToKeepBits(const Problem &problem) {
  Operands operands = take(makeRandomOperands(problem, 20));
  auto kernel = take(loadKernel(problem, operands.m));
  Outputs packed = take(runAll(*kernel, operands));
  EXPECT_TRUE(isCorrect(operands, packed));

  DeviceOperands placed = take(DeviceOperands::upload(getDevice(), operands));
  LaunchArguments arguments{.m = operands.m};
  std::map<Operand, Slice> slices;
  for (Operand operand : getPassedOperands(problem)) {
    Matrix matrix = isOutput(operand) ? placed.getOutputs().at(operand)
                                      : readBack(placed, operand);
    int64_t stride = matrix.getLayout().rowStride + 48;
    const Slice &slice =
        slices.try_emplace(operand, matrix, stride, 16).first->second;
    if (!isOutput(operand))
      slice.write();
    arguments[operand] = slice.view;
  }
  ASSERT_OK(kernel->launch(arguments, Ordering::Full));
  for (Operand operand : problem.getSignature().getOutputs())
    slices.at(operand).read();
  EXPECT_TRUE(haveSameBits(operands, packed, placed.getOutputs()));
}

TEST_P(RaggedForm, SlicesGiveTheBitsOfTheirPackedCopies) {
  expectSlicesToKeepBits(getProblem(256));
  expectSlicesToKeepBits(withExperts(getProblem(256), MoeLayout::Masked, 3));
}

TEST(Ragged, SlicesOfExpertsGiveTheBitsOfTheirPackedCopies) {
  for (StringRef scheme : {"fp8-block", "w4a8-channel", "w4a16"})
    for (MoeLayout moeLayout : {MoeLayout::Masked, MoeLayout::Contiguous})
      for (Ending ending : {Ending::None, Ending::GateToFp8})
        expectSlicesToKeepBits(findScheme(scheme)->getProblem(
            256, 256,
            {.moeLayout = moeLayout, .experts = 3, .ending = ending}));
}

TEST_P(RaggedForm, AMovedSliceIsRefusedUnlessCompiledFor) {
  Problem problem = getProblem(128);
  Operands operands = take(makeRandomOperands(problem, 20));
  Slice slice(operands[Operand::A], 576, 2);
  slice.write();
  DeviceOperands placed = take(DeviceOperands::upload(
      getDevice(), operands, {{Operand::A, slice.view}}));
  EXPECT_ERROR(placed.run(*take(loadKernel(problem, 20))),
               "operand 'a' has an address that is 2 past a multiple of 16");

  problem.alignments[static_cast<size_t>(Operand::A)] = 2;
  auto kernel = take(loadKernel(problem, 20));
  ASSERT_OK(placed.run(*kernel));
  ASSERT_OK(placed.readOutput());
  EXPECT_TRUE(isCorrect(operands, placed.getOutputs()));
}

TEST(Ragged, NothingIsWrittenBetweenRows) {
  // The first N is stored by TMA, and the second is not.
  for (int64_t n : {72, 71}) {
    for (int64_t m : {3, 130}) {
      Operands operands =
          take(makeRandomOperands(getProblem("fp8-block", n, 128), m));
      DeviceOperands placed =
          take(DeviceOperands::upload(getDevice(), operands));
      // It goes on past the rows that the kernel is told of.
      constexpr int64_t stride = 512;
      Slice wide(take(Matrix::create(operands.signature[Operand::Out], m + 2)),
                 stride);
      LaunchArguments arguments = placed.getArguments();
      arguments[Operand::Out] = wide.view;
      auto kernel = take(loadKernel(*operands.kernel, m));
      ASSERT_OK(kernel->launch(arguments, Ordering::Full));

      std::vector<uint8_t> bytes((m + 1) * stride);
      ASSERT_OK(getDevice().read(wide.locate(0), bytes));
      for (int64_t row = 0; row <= m; ++row)
        ASSERT_EQ(countNaNs(ElementType::BF16,
                            ArrayRef(bytes).slice(row * stride, stride)),
                  stride / 2 - (row < m ? n : 0))
            << "row " << row << " of " << m << " x " << n;
    }
  }
}

static void expectHugeStridesToWork(const Problem &problem) {
  Operands operands = take(makeRandomOperands(problem, 40));
  auto kernel = take(loadKernel(problem, operands.m));
  for (Operand operand : getPassedOperands(problem)) {
    int64_t rows = problem.getPacked().getStorage(operand, operands.m).rows;
    if (rows == 1)
      continue;
    int64_t stride = (int64_t{1} << 33) / (rows - 1) / 16 * 16;
    EXPECT_TRUE(
        isCorrect(operands, runSliced(*kernel, operands, operand, stride)))
        << getName(operand);
  }
}

TEST(Strides, OffsetsPassTwoToThe32InEveryOperand) {
  SKIP_WITHOUT_GPU("it takes buffers of 8 GiB");
  // The first is copied by TMA, and the second by plain loads and stores.
  for (auto [n, k] : {std::pair{136, 256}, {135, 255}}) {
    for (StringRef scheme : {"fp8-block", "w4a8-channel", "w4a8-group"})
      expectHugeStridesToWork(getProblem(scheme, n, k));
    expectHugeStridesToWork(
        findScheme("w8a8")->getProblem(n, k, {.activationZero = true}));
    for (bool transposed : {false, true})
      expectHugeStridesToWork(
          findScheme("w4a16")->getProblem(n, k,
                                          {.zeroPoint = ZeroPoint::Integer,
                                           .actOrder = k % 2 != 0,
                                           .transposed = transposed}));
  }
}
