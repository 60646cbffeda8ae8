// RUN: qgemm-compile %s | FileCheck %s

// A byte stored from a 32-bit register would be converted by ptxas, not cut.
// CHECK: st.global.b8 {{.*}}, %rs
func.func @one_column(%x: tensor<?x1xbf16>) -> (tensor<?x1xsi8>, tensor<?x1xf32>) {
  %q, %s = qgemm.quantize %x : tensor<?x1xbf16> -> tensor<?x1xsi8> scale tensor<?x1xf32> per <1 x all>
  return %q, %s : tensor<?x1xsi8>, tensor<?x1xf32>
}
