//===- QGemmOps.td - Ops on whole tensors ------------------*- tablegen -*-===//

#ifndef QGEMM_OPS_TD
#define QGEMM_OPS_TD

include "QGemmBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class QGemm_Op<string mnemonic, list<Trait> traits = []>
    : Op<QGemm_Dialect, mnemonic, !listconcat([Pure], traits)>;

defvar QGemm_Floats = [F16, BF16, F32];
defvar QGemm_Integers = [SI<4>, UI<4>, SI8, UI8];
defvar QGemm_Codes = !listconcat([F8E4M3FN, F8E5M2, F4E2M1FN], QGemm_Integers);

def QGemm_DequantizeOp : QGemm_Op<"dequantize", [
    AttrSizedOperandSegments,
    TypesMatchWith<"the result is f32 in the shape of the codes", "codes", "result",
                   "::qgemm::getDequantizedType($_self)">]> {
  let summary = "The real matrix that codes and their scales stand for";
  let description = [{
    `result = ((codes - zero) * scale + offset) * outer_scale`

    where each of the four holds one value `per` block. The op rounds nothing: a
    product that uses it states its own roundings.

    With a `group_index` (act-order), column `c` takes the values of block
    `group_index[c]`. Each block must still have its usual number of columns.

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
    Arg<2DTensorOf<QGemm_Codes>, "[rows, K]">:$codes,
    Arg<Optional<2DTensorOf<!listconcat(QGemm_Integers, QGemm_Floats, [I32])>>,
        "zero points, for integer codes">:$zero,
    Arg<2DTensorOf<!listconcat(QGemm_Floats, [F8E4M3FN, F8E8M0FNU, UI8])>,
        "scales">:$scale,
    Arg<Optional<2DTensorOf<!listconcat(QGemm_Floats, [SI8])>>,
        "added after the first scale">:$offset,
    Arg<Optional<2DTensorOf<QGemm_Floats>>,
        "second-level scales, each over whole blocks of the first">:$outerScale,
    Arg<Optional<1DTensorOf<[I32]>>, "[K]">:$groupIndex,
    OptionalAttr<QGemm_BlockAttr>:$zeroBlock,
    QGemm_BlockAttr:$scaleBlock,
    OptionalAttr<QGemm_BlockAttr>:$offsetBlock,
    OptionalAttr<QGemm_BlockAttr>:$outerBlock);
  let results = (outs 2DTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $codes `:` type($codes)
    (`zero` $zero^ `:` type($zero) `per` $zeroBlock)?
    `scale` $scale `:` type($scale) `per` $scaleBlock
    (`offset` $offset^ `:` type($offset) `per` $offsetBlock)?
    (`outer_scale` $outerScale^ `:` type($outerScale) `per` $outerBlock)?
    (`group_index` $groupIndex^ `:` type($groupIndex))?
    attr-dict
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
    `b` is [K, N]: the backward product, from the forward product's weight.

    Hopper's tensor cores sum FP8 products in fewer bits than FP32, so partial
    sums are promoted as they go. `fast_accumulation` skips that, and its error
    grows with K. Scales that change along K refuse it.

    Integer activations are summed exactly, in 32 bits, and scaled afterwards.

    When 8-bit activations meet a float `offset`, the offset's share of the product is
    `offset[n] * row_sums[m]`. The caller gives those sums of `a`'s rows, as in QServe,
    and may take them before quantising.

    ```mlir
    %y = qgemm.matmul %x, %w bias %bias : tensor<256xbf16>
           schedule <tile = [128, 128, 128]>
           : tensor<?x512xf32>, tensor<256x512xf32> -> tensor<?x256xbf16>
    ```
  }];
  let arguments = (ins
    Arg<2DTensorOf<!listconcat(QGemm_Floats, QGemm_Codes)>, "[M, K]">:$a,
    Arg<2DTensorOf<!listconcat(QGemm_Floats, QGemm_Codes)>, "[N, K]">:$b,
    Arg<Optional<1DTensorOf<QGemm_Floats>>, "[M]">:$rowSums,
    Arg<Optional<1DTensorOf<QGemm_Floats>>, "[N]">:$bias,
    UnitAttr:$transposed,
    UnitAttr:$fast_accumulation,
    OptionalAttr<QGemm_ScheduleAttr>:$schedule);
  let results = (outs Res<2DTensorOf<QGemm_Floats>, "[M, N]">:$result);
  let assemblyFormat = [{
    $a `,` $b (`transposed` $transposed^)?
    (`row_sums` $rowSums^ `:` type($rowSums))? (`bias` $bias^ `:` type($bias))?
    (`fast_accumulation` $fast_accumulation^)? (`schedule` $schedule^)?
    attr-dict `:` type($a) `,` type($b) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // QGEMM_OPS_TD
