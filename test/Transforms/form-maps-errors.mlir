// RUN: qgemm-opt %s --qgemm-form-maps --split-input-file --verify-diagnostics

func.func @unknown_function(%y: tensor<?x64xbf16>) -> tensor<?x64xbf16> {
  // expected-error @below {{'math.sin' op cannot be fused: a map has no such op}}
  %0 = math.sin %y : tensor<?x64xbf16>
  return %0 : tensor<?x64xbf16>
}

// -----

func.func @unknown_function_in_a_generic(%y: tensor<?x64xbf16>) -> tensor<?x64xbf16> {
  %0 = linalg.generic {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n)>],
                       iterator_types = ["parallel", "parallel"]}
         ins(%y : tensor<?x64xbf16>) outs(%y : tensor<?x64xbf16>) {
  ^bb0(%x: bf16, %old: bf16):
    // expected-error @below {{'math.powf' op cannot be fused: a map has no such op}}
    %power = math.powf %x, %x : bf16
    linalg.yield %power : bf16
  } -> tensor<?x64xbf16>
  return %0 : tensor<?x64xbf16>
}

// -----

func.func @double(%y: tensor<?x64xbf16>) -> tensor<?x64xf64> {
  // expected-error @below {{'arith.extf' op cannot be fused: it makes 'f64'}}
  %0 = arith.extf %y : tensor<?x64xbf16> to tensor<?x64xf64>
  return %0 : tensor<?x64xf64>
}

// -----

func.func @rounding_mode(%y: tensor<?x64xf32>) -> tensor<?x64xbf16> {
  // expected-error @below {{'arith.truncf' op cannot be fused: a map has no such op}}
  %0 = arith.truncf %y toward_zero : tensor<?x64xf32> to tensor<?x64xbf16>
  return %0 : tensor<?x64xbf16>
}

// -----

func.func @mask_in_memory(%y: tensor<?x64xbf16>, %z: tensor<?x64xbf16>, %mask: tensor<?x64xi1>) -> tensor<?x64xbf16> {
  // expected-error @below {{'arith.select' op cannot be fused: it takes 'tensor<?x64xi1>'}}
  %0 = arith.select %mask, %y, %z : tensor<?x64xi1>, tensor<?x64xbf16>
  return %0 : tensor<?x64xbf16>
}

// -----

func.func @only_constants(%y: tensor<?x64xbf16>) -> tensor<64x64xbf16> {
  %one = arith.constant dense<1.0> : tensor<64x64xbf16>
  // expected-error @below {{'math.exp' op cannot be fused: it reads no tensor}}
  %0 = math.exp %one : tensor<64x64xbf16>
  return %0 : tensor<64x64xbf16>
}

// -----

func.func @transpose(%y: tensor<64x64xbf16>) -> tensor<64x64xbf16> {
  // expected-error @below {{'linalg.generic' op cannot be fused: no map repeats 'tensor<64x64xbf16>'}}
  %0 = linalg.generic {indexing_maps = [affine_map<(m, n) -> (n, m)>, affine_map<(m, n) -> (m, n)>],
                       iterator_types = ["parallel", "parallel"]}
         ins(%y : tensor<64x64xbf16>) outs(%y : tensor<64x64xbf16>) {
  ^bb0(%x: bf16, %old: bf16):
    linalg.yield %x : bf16
  } -> tensor<64x64xbf16>
  return %0 : tensor<64x64xbf16>
}

// -----

func.func @reduction(%y: tensor<?x64xbf16>, %sums: tensor<?xbf16>) -> tensor<?xbf16> {
  // expected-error @below {{'linalg.generic' op cannot be fused: it must be elementwise}}
  %0 = linalg.generic {indexing_maps = [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m)>],
                       iterator_types = ["parallel", "reduction"]}
         ins(%y : tensor<?x64xbf16>) outs(%sums : tensor<?xbf16>) {
  ^bb0(%x: bf16, %old: bf16):
    %sum = arith.addf %x, %old : bf16
    linalg.yield %sum : bf16
  } -> tensor<?xbf16>
  return %0 : tensor<?xbf16>
}
