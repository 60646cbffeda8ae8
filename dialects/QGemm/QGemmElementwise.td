//===- QGemmElementwise.td - Epilogues and row ops ---------*- tablegen -*-===//
//
// Part of QGemmOps.td.
//
//===----------------------------------------------------------------------===//

def QGemm_MapOp : QGemm_Op<"map", [AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock]> {
  let summary = "Computes each element from those of its inputs";
  let description = [{
    The body takes an element of each input, widened to `f32`. What it yields is rounded once,
    to the result's type. Any other rounding is written, as a `qgemm.round`.

    An input's shape says how it is repeated over a result of [M, N]:

    | Shape | One value for each |
    | --- | --- |
    | [M, N] | Element |
    | [M, 1], or [M] | Row |
    | [1, N], or [N] | Column |
    | [1, 1], [1] or [] | Tensor |

    With masked experts the result is a stack, and so is each input that has an M. One
    for each column or tensor may be a stack too. `live_rows` is needed unless an input comes from
    an op that has them. On one matrix, they are the ragged rows of a `matmul`.

    The body may hold these, on `f32` and `i1`:

    | Dialect | Ops |
    | --- | --- |
    | `arith` | `constant`, `addf`, `subf`, `mulf`, `divf`, `negf`, `maximumf`, `minimumf`, `maxnumf`, `minnumf`, `cmpf`, `select`, `andi`, `ori`, `xori` |
    | `math` | `absf`, `copysign`, `fma`, `sqrt`, `rsqrt`, `exp`, `exp2`, `expm1`, `log`, `log2`, `log1p`, `tanh`, `erf` |
    | `qgemm` | `sigmoid`, `silu`, `gelu`, `round` |

    ```mlir
    %out = qgemm.map %y, %residual : tensor<?x256xbf16>, tensor<?x256xbf16> -> tensor<?x256xbf16> {
    ^bb0(%a: f32, %r: f32):
      %g = qgemm.gelu %a
      %sum = arith.addf %g, %r : f32
      qgemm.yield %sum
    }
    ```
  }];
  let arguments = (ins Variadic<RankedTensorOf<QGemm_Floats>>:$inputs, QGemm_LiveRows:$liveRows);
  let results = (outs RankedTensorOf<QGemm_Floats>:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $inputs (`live_rows` $liveRows^ `:` type($liveRows))? attr-dict
    `:` type($inputs) `->` type($result) $region
  }];
  let extraClassDeclaration = [{
    /// Whether a body may hold `op`, whatever its types.
    static bool allows(::mlir::Operation *op);
    /// How `input` is repeated over the result, if it fits that.
    std::optional<Broadcast> getBroadcast(::mlir::Value input);
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def QGemm_YieldOp : QGemm_Op<"yield", [Terminator]> {
  let summary = "Ends the body of a `map`";
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}

class QGemm_ActivationOp<string mnemonic, string formula> : QGemm_Op<mnemonic> {
  let summary = formula;
  let arguments = (ins F32:$value);
  let results = (outs F32:$result);
  let assemblyFormat = "$value attr-dict";
}

def QGemm_SigmoidOp : QGemm_ActivationOp<"sigmoid", "`1 / (1 + exp(-x))`">;
def QGemm_SiluOp : QGemm_ActivationOp<"silu", "`x * sigmoid(x)`">;
def QGemm_GeluOp : QGemm_ActivationOp<"gelu", "`x * (1 + erf(x / sqrt(2))) / 2`">;

def QGemm_RoundOp : QGemm_Op<"round"> {
  let summary = "Rounds to the nearest value that a 16-bit type has";
  let arguments = (ins F32:$value, TypeAttrOf<AnyTypeOf<[F16, BF16]>>:$narrow);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `to` $narrow attr-dict";
}

def QGemm_SplitOp : QGemm_Op<"split", [AllTypesMatch<["first", "second"]>]> {
  let summary = "Cuts each row into its halves, or its even and its odd columns";
  let description = [{
    A gated activation, such as SwiGLU, is a `split` and a `map`.

    ```mlir
    %gate, %up = qgemm.split %y interleaved : tensor<?x512xbf16> -> tensor<?x256xbf16>
    ```
  }];
  let arguments = (ins QGemm_MatrixOf<QGemm_Floats>:$input, QGemm_LiveRows:$liveRows,
                       UnitAttr:$interleaved);
  let results = (outs QGemm_MatrixOf<QGemm_Floats>:$first, QGemm_MatrixOf<QGemm_Floats>:$second);
  let assemblyFormat = [{
    $input (`interleaved` $interleaved^)? (`live_rows` $liveRows^ `:` type($liveRows))?
    attr-dict `:` type($input) `->` type($first)
  }];
  let hasVerifier = 1;
}

def QGemm_CombinerAttr : I32EnumAttr<"Combiner", "how a row's values are combined", [
    I32EnumAttrCase<"Add", 0, "add">, I32EnumAttrCase<"Max", 1, "max">]> {
  let cppNamespace = "::qgemm";
}

def QGemm_ReduceOp : QGemm_Op<"reduce"> {
  let summary = "The sum or the maximum of each row, or of each block of a row";
  let description = [{
    A row is cut into as many equal blocks as the result has columns. A sum is taken in FP32, in an
    order that depends only on the block's length. A maximum is NaN if any value is. RMSNorm is a
    `map` that squares, a `reduce` and a `map` that scales.

    ```mlir
    %sum = qgemm.reduce add %squares : tensor<?x4096xf32> -> tensor<?x1xf32>
    %sums_of_64 = qgemm.reduce add %squares : tensor<?x4096xf32> -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins QGemm_CombinerAttr:$combiner,
                       QGemm_MatrixOf<QGemm_Floats>:$input, QGemm_LiveRows:$liveRows);
  let results = (outs QGemm_MatrixOf<[F32]>:$result);
  let assemblyFormat = [{
    $combiner $input (`live_rows` $liveRows^ `:` type($liveRows))?
    attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Whether a row is one block.
    bool isWhole() { return getColumns(getResult()) == 1; }
    /// The columns of a block.
    int64_t getLength() { return getColumns(getInput()) / getColumns(getResult()); }
  }];
  let hasVerifier = 1;
}
