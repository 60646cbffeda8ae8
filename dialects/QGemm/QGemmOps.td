//===- QGemmOps.td - Ops on whole tensors ------------------*- tablegen -*-===//

#ifndef QGEMM_OPS_TD
#define QGEMM_OPS_TD

include "QGemmBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class QGemm_Op<string mnemonic, list<Trait> traits = []>
    : Op<QGemm_Dialect, mnemonic, !listconcat([Pure], traits)>;

class QGemm_MatrixOf<list<Type> types> : TensorRankOf<types, [2, 3]>;
class QGemm_VectorOf<list<Type> types> : TensorRankOf<types, [1, 2]>;
def QGemm_LiveRows : Arg<Optional<1DTensorOf<[I32]>>, "[E]: each expert's count of live rows">;

defvar QGemm_Floats = [F16, BF16, F32];
defvar QGemm_Integers = [SignedIntOfWidths<[2, 3, 4, 5, 6, 7, 8]>,
                         UnsignedIntOfWidths<[2, 3, 4, 5, 6, 7, 8]>];
defvar QGemm_Codes = !listconcat([F8E4M3FN, F8E5M2, F4E2M1FN, QGemm_NF4], QGemm_Integers);

def QGemm_DequantizeOp : QGemm_Op<"dequantize", [
    AttrSizedOperandSegments,
    TypesMatchWith<"the result is f32 in the shape of the codes", "codes", "result",
                   "::qgemm::getDequantizedType($_self)">]> {
  let summary = "The real matrix that codes and their scales stand for";
  let description = [{
    `result = ((codes - zero) * scale + offset) * outer_scale`

    where each of the four holds one value `per` block. The op rounds nothing: a
    GEMM that uses it states its own roundings.

    With a `group_index` (act-order), column `c` takes the values of block
    `group_index[c]`. Each block must still have its usual number of columns, unless
    the scale has more blocks than K would fill. The codes are then a slice of a
    longer matrix, and may have any part of each block.

    ```mlir
    %w = qgemm.dequantize %codes : tensor<256x512xui4>
           zero %zeros : tensor<256x4xui4> per <1 x 128>
           scale %scales : tensor<256x4xf16> per <1 x 128>
           outer_scale %global : tensor<1x1xf32> per <all x all>
    ```

    The manual's page on formats lists the combinations that are compiled. Others
    verify, and are refused by name.
  }];
  let arguments = (ins
    Arg<QGemm_MatrixOf<QGemm_Codes>, "[rows, K]">:$codes,
    Arg<Optional<QGemm_MatrixOf<!listconcat(QGemm_Integers, QGemm_Floats, [I32])>>,
        "zero points, for integer codes">:$zero,
    Arg<QGemm_MatrixOf<!listconcat(QGemm_Floats, [F8E4M3FN, F8E8M0FNU, UI8])>,
        "scales">:$scale,
    Arg<Optional<QGemm_MatrixOf<!listconcat(QGemm_Floats, [SI8])>>,
        "added after the first scale">:$offset,
    Arg<Optional<QGemm_MatrixOf<QGemm_Floats>>,
        "second-level scales, each over whole blocks of the first">:$outerScale,
    Arg<Optional<QGemm_VectorOf<[I32]>>, "[K]">:$groupIndex,
    OptionalAttr<QGemm_BlockAttr>:$zeroBlock,
    QGemm_BlockAttr:$scaleBlock,
    OptionalAttr<QGemm_BlockAttr>:$offsetBlock,
    OptionalAttr<QGemm_BlockAttr>:$outerBlock);
  let results = (outs QGemm_MatrixOf<[F32]>:$result);
  let assemblyFormat = [{
    $codes `:` type($codes)
    (`zero` $zero^ `:` type($zero) `per` $zeroBlock)?
    `scale` $scale `:` type($scale) `per` $scaleBlock
    (`offset` $offset^ `:` type($offset) `per` $offsetBlock)?
    (`outer_scale` $outerScale^ `:` type($outerScale) `per` $outerBlock)?
    (`group_index` $groupIndex^ `:` type($groupIndex))?
    attr-dict
  }];
  let extraClassDeclaration = [{
    /// Zero unless the codes are a slice with a `group_index`.
    int64_t countUnevenGroups();
  }];
  let hasVerifier = 1;
}

def QGemm_MatmulOp : QGemm_Op<"matmul", [AttrSizedOperandSegments]> {
  let summary = "Multiplies activations by transposed weights";
  let description = [{
    `result[m, n] = sum over k of a[m, k] * b[n, k], plus bias[n]`

    An operand is the result of a `dequantize`, or values that have no scale. M
    may be dynamic; N and K may not. The sum is kept in FP32 and rounded once.
    A weight may be rounded to the activations' type on the way. When `transposed`,
    `b` is [K, N]: the backward GEMM, from the forward GEMM's weight.

    Hopper's tensor cores sum FP8 products in fewer bits than FP32, so partial
    sums are promoted as they go. `fast_accumulation` skips that, and its error
    grows with K. Scales that change along K refuse it.

    The order of the sum follows the schedule, and so M. With `batch_invariant` it does
    not, and a row has the same bits in any batch.

    Integer activations are summed exactly, in 32 bits, and scaled afterwards.

    When 8-bit activations meet a float `offset`, the offset's share of the GEMM is
    `offset[n] * row_sums[m]`. The caller gives those sums of `a`'s rows, as in QServe,
    and may take them before quantising.

    A stack `b` needs one of two operands, which are read on the device:

    - `live_rows`: each expert's count of rows, clamped to the rows that are left for it. If `a` and
      the result are stacks, those are the first of its plane (masked). Otherwise they
      follow the last expert's (ragged), and no row after them all is written.
    - `row_experts`: each row's expert, or -1 for padding. An expert's rows begin at a
      multiple of 128, and padding follows them. A row that breaks this rule, or names an
      expert that does not exist, may get NaN, and never gets another expert's product.

    With ragged rows, `row_tokens` saves a `dispatch`. `a` then has T rows of 16-bit values with no scale, and
    `b` has no `group_index`. The result, and an epilogue's operands, have T x k rows, and row `r` takes row
    `row_tokens[r / k, r % k]` of `a`. If there is no such row, that result is unspecified, and nothing is read out of bounds.

    Dead rows of `a` may hold anything, and those of the result are unspecified.

    ```mlir
    %y = qgemm.matmul %x, %w bias %bias : tensor<256xbf16>
           schedule <tile = [128, 128, 128]>
           : tensor<?x512xf32>, tensor<256x512xf32> -> tensor<?x256xbf16>
    ```
  }];
  let arguments = (ins
    Arg<QGemm_MatrixOf<!listconcat(QGemm_Floats, QGemm_Codes)>, "[M, K]">:$a,
    Arg<QGemm_MatrixOf<!listconcat(QGemm_Floats, QGemm_Codes)>, "[N, K]">:$b,
    Arg<Optional<QGemm_VectorOf<QGemm_Floats>>, "[M]">:$rowSums,
    Arg<Optional<QGemm_VectorOf<QGemm_Floats>>, "[N]">:$bias,
    QGemm_LiveRows:$liveRows,
    Arg<Optional<1DTensorOf<[I32]>>, "[M]">:$rowExperts,
    Arg<Optional<2DTensorOf<[I32]>>, "[T, k]">:$rowTokens,
    UnitAttr:$transposed,
    UnitAttr:$fast_accumulation,
    UnitAttr:$batch_invariant,
    OptionalAttr<QGemm_ScheduleAttr>:$schedule);
  let results = (outs Res<QGemm_MatrixOf<QGemm_Floats>, "[M, N]">:$result);
  let assemblyFormat = [{
    $a `,` $b (`transposed` $transposed^)?
    (`row_sums` $rowSums^ `:` type($rowSums))? (`bias` $bias^ `:` type($bias))?
    (`live_rows` $liveRows^ `:` type($liveRows))?
    (`row_experts` $rowExperts^ `:` type($rowExperts))?
    (`row_tokens` $rowTokens^ `:` type($rowTokens))?
    (`fast_accumulation` $fast_accumulation^)?
    (`batch_invariant` $batch_invariant^)? (`schedule` $schedule^)?
    attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Returns M, unless `row_tokens` is amiss.
    ::mlir::FailureOr<int64_t> verifyRows();
  }];
  let hasVerifier = 1;
}

include "QGemmElementwise.td"
include "QGemmRouting.td"

def QGemm_SiluMulOp : QGemm_Op<"silu_mul"> {
  let summary = "SwiGLU: gates the second half of each row by the first";
  let description = [{
    `result = silu(g) * u` for a row `[g, u]`, where `silu(g) = g / (1 + exp(-g))`.

    It is worked out in FP32 and rounded once. With `round_silu`, `silu(g)` is rounded
    to the result's type too. A stack needs `live_rows`, and its dead rows are not read.

    ```mlir
    %h = qgemm.silu_mul %y round_silu : tensor<?x512xbf16> -> tensor<?x256xbf16>
    ```
  }];
  let arguments = (ins QGemm_MatrixOf<[F16, BF16]>:$input, QGemm_LiveRows:$liveRows,
                       UnitAttr:$round_silu);
  let results = (outs QGemm_MatrixOf<[F16, BF16]>:$result);
  let assemblyFormat = [{
    $input (`round_silu` $round_silu^)? (`live_rows` $liveRows^ `:` type($liveRows))?
    attr-dict `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

def QGemm_QuantizeOp : QGemm_Op<"quantize", [AttrSizedOperandSegments,
                                             AttrSizedResultSegments]> {
  let summary = "Turns values into codes, and scales for their blocks";
  let description = [{
    Each step below is one FP32 operation, and `top` is the largest code. A block has
    `m = max(largest magnitude, floor)` and `scale = m / top`, which `power_of_two` rounds
    up. A value `x` becomes the nearest code, with ties to even unless `ties_away`, to:

    | `recipe` | |
    | --- | --- |
    | `inverse_scale`, the default | `x * (1 / scale)` |
    | `inverse_amax` | `x * ((1 / m) * top)` |
    | `ratio` | `x * (top / m)` |
    | `divide` | `x / scale` |

    `floor` is 1e-10 by default. A `given_scale` is the scale of every value, and an `f32`
    `scale` result repeats it for each row. Over `f8E4M3FN` scales it is instead a global scale
    `g`, as in NVFP4: there is no floor, `scale = round(g * (m * (1 / top)))`, and `x` is
    multiplied by `1 / (scale * (1 / g))`, or by 0 if the scale is 0.

    A `ceiling` bounds `m` from above, so that an outlier saturates. With `largest`, the
    `given_scale` has a value for each row, and the largest of them serves every row. Another
    kernel's `reduce` then gives a whole tensor one scale.

    With a `zero` result, a row that reaches `below` under 0 and `above` over it has
    `scale = max(below + above, floor) / 255` and `zero = round(below / scale) - 128`, which is added
    before rounding. A `given_scale` is then [1, 2]: the scale, and the zero.

    A `scale` is NaN wherever its block is not finite. Without one, only FP8 codes can hold a NaN.

    A block is a whole row, 128 x 128, or 1 x a power of two from 16 to 512.
    Scales lie as their block says, except for two layouts that only other libraries' products read:

    - `i32` scales are powers of two, packed: the exponent of row `r`'s block `c` is byte
      `c % 4` of `[c / 4, r]`.
    - `swizzled` scales, which are `f8E4M3FN`, lie at
      `[r / 128, c / 4 * 512 + r % 32 * 16 + r % 128 / 32 * 4 + c % 4]`.

    `f4E2M1FN` codes lie two to a byte, the even column lowest. `row_sums` are in FP32: of the
    values, or with `sum_codes` of the codes times their row's scale. A stack needs `live_rows`; its dead rows are neither read nor written.

    ```mlir
    %q, %s = qgemm.quantize %x recipe divide floor 1.0e-4
               : tensor<?x512xbf16> -> tensor<?x512xf8E4M3FN>
               scale tensor<4x?xf32> per <1 x 128, column_major>
    ```
  }];
  let arguments = (ins
    QGemm_MatrixOf<[F16, BF16]>:$input,
    Arg<Optional<QGemm_MatrixOf<[F32]>>, "[1, 1], for each expert">:$givenScale,
    QGemm_LiveRows:$liveRows,
    OptionalAttr<QGemm_BlockAttr>:$block,
    OptionalAttr<QGemm_RecipeAttr>:$recipe,
    OptionalAttr<F32Attr>:$floor,
    UnitAttr:$power_of_two,
    UnitAttr:$ties_away,
    UnitAttr:$swizzled,
    UnitAttr:$sum_codes,
    OptionalAttr<F32Attr>:$ceiling,
    UnitAttr:$largest);
  let results = (outs
    QGemm_MatrixOf<[F8E4M3FN, F8E5M2, F4E2M1FN, SI8]>:$codes,
    Optional<QGemm_MatrixOf<!listconcat(QGemm_Floats, [F8E4M3FN, I32])>>:$scale,
    Optional<QGemm_VectorOf<QGemm_Floats>>:$rowSums,
    Optional<QGemm_MatrixOf<[I32]>>:$zero);
  let assemblyFormat = [{
    $input
    oilist(`recipe` $recipe | `floor` $floor | `power_of_two` $power_of_two |
           `ties_away` $ties_away | `swizzled` $swizzled | `sum_codes` $sum_codes |
           `ceiling` $ceiling | `largest` $largest)
    (`given_scale` $givenScale^ `:` type($givenScale))?
    (`live_rows` $liveRows^ `:` type($liveRows))?
    attr-dict `:` type($input) `->` type($codes)
    (`scale` type($scale)^ `per` $block)? (`row_sums` type($rowSums)^)?
    (`zero` type($zero)^)?
  }];
  let extraClassDeclaration = [{
    ::qgemm::Quantization getQuantization();
  }];
  let hasVerifier = 1;
}

#endif // QGEMM_OPS_TD
