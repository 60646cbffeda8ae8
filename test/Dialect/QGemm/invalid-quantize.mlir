// RUN: qgemm-opt %s --split-input-file --verify-diagnostics

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
func.func @no_scale(%x: !x) {
  // expected-error @below {{needs a scale result, a given_scale or both}}
  %q = qgemm.quantize %x : !x -> !q
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
func.func @scale_shape(%x: !x) {
  // expected-error @below {{for out_scale, but needs 'tensor<?x4xf32>'}}
  %q, %s = qgemm.quantize %x : !x -> !q scale !groups per <1 x 64>
  return
}

// -----

!x = tensor<?x256xbf16>
!groups = tensor<?x2xf32>
func.func @code_shape(%x: !x) {
  // expected-error @below {{for out, but needs 'tensor<?x256xsi8>'}}
  %q, %s = qgemm.quantize %x : !x -> tensor<?x128xsi8> scale !groups per <1 x 128>
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
!one = tensor<1x1xf32>
func.func @global_over_floats(%x: !x, %g: !one) {
  // expected-error @below {{has a given_scale, so its scales must be f8E4M3FN, or an f32 for each row}}
  %q, %s = qgemm.quantize %x given_scale %g : !one : !x -> !q scale !groups per <1 x 128>
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
func.func @swizzled_floats(%x: !x) {
  // expected-error @below {{can swizzle only f8E4M3FN scales}}
  %q, %s = qgemm.quantize %x swizzled : !x -> !q scale !groups per <1 x 128>
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!one = tensor<1x1xf32>
func.func @global_recipe(%x: !x, %g: !one) {
  // expected-error @below {{leaves no choice of recipe}}
  %q, %s = qgemm.quantize %x recipe divide given_scale %g : !one : !x -> !q scale tensor<?x2xf8E4M3FN> per <1 x 128>
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!one = tensor<1x1xf32>
func.func @static_floor(%x: !x, %g: !one) {
  // expected-error @below {{takes no floor or power_of_two}}
  %q = qgemm.quantize %x floor 1.0 given_scale %g : !one : !x -> !q
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
func.func @power_by_amax(%x: !x) {
  // expected-error @below {{needs the recipe inverse_scale or divide}}
  %q, %s = qgemm.quantize %x power_of_two recipe ratio : !x -> !q scale !groups per <1 x 128>
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
func.func @packed_fractions(%x: !x) {
  // expected-error @below {{packs its scales, which needs power_of_two}}
  %q, %s = qgemm.quantize %x : !x -> !q scale tensor<1x?xi32> per <1 x 128>
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
func.func @float_ties(%x: !x) {
  // expected-error @below {{which only integer codes have}}
  %q, %s = qgemm.quantize %x ties_away : !x -> !q scale !groups per <1 x 128>
  return
}

// -----

!x = tensor<?x256xbf16>
!q = tensor<?x256xf8E4M3FN>
!groups = tensor<?x2xf32>
func.func @no_floor(%x: !x) {
  // expected-error @below {{needs a floor from 1e-30 to 1e30}}
  %q, %s = qgemm.quantize %x floor 0.0 : !x -> !q scale !groups per <1 x 128>
  return
}

// -----

!one = tensor<1x1xf32>
func.func @odd_nibbles(%x: tensor<?x5xf16>, %g: !one) {
  // expected-error @below {{packs codes in pairs, but a row has 5 values}}
  %q = qgemm.quantize %x given_scale %g : !one : tensor<?x5xf16> -> tensor<?x5xf4E2M1FN>
  return
}

// -----

func.func @odd_halves(%x: tensor<?x5xf16>) {
  // expected-error @below {{needs two halves, but a row has 5 values}}
  %0 = qgemm.silu_mul %x : tensor<?x5xf16> -> tensor<?x2xf16>
  return
}

// -----

!x = tensor<?x256xbf16>
func.func @gate_shape(%x: !x) {
  // expected-error @below {{but needs 'tensor<?x128xbf16>'}}
  %0 = qgemm.silu_mul %x : !x -> !x
  return
}

// -----

func.func @zero_of_floats(%x: tensor<?x64xbf16>) {
  // expected-error @below {{has a zero, which needs si8 codes}}
  %q, %s, %z = qgemm.quantize %x : tensor<?x64xbf16> -> tensor<?x64xf8E4M3FN>
                 scale tensor<?x1xf32> per <1 x all> zero tensor<?x1xi32>
  return
}

// -----

func.func @largest_of_none(%x: tensor<?x64xbf16>) {
  // expected-error @below {{has largest, which needs a given_scale}}
  %q, %s = qgemm.quantize %x largest : tensor<?x64xbf16> -> tensor<?x64xsi8>
             scale tensor<?x1xf32> per <1 x all>
  return
}

// -----

func.func @ceiling_under_floor(%x: tensor<?x64xbf16>) {
  // expected-error @below {{has a ceiling, which needs no given_scale, and no higher floor}}
  %q, %s = qgemm.quantize %x floor 2.0 ceiling 1.0 : tensor<?x64xbf16> -> tensor<?x64xsi8>
             scale tensor<?x1xf32> per <1 x all>
  return
}
