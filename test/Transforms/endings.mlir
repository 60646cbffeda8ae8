// RUN: qgemm-opt %s --qgemm-tile --qgemm-split-k --cse | qgemm-opt | FileCheck %s
// RUN: qgemm-opt %s --qgemm-to-nvvm | FileCheck %s --check-prefix=NVVM

!x = tensor<?x2048xbf16>
!y = tensor<?x4096xbf16>
!q = tensor<?x2048xf8E4M3FN>
!groups = tensor<?x16xf32>

// CHECK-LABEL:   func @loads_come_first
// An item writes 4 KiB, and the input streams while the output stays under 20 MiB.
// CHECK:         %[[FITS:.+]] = arith.cmpi ult, %{{.+}}, %c5120_i32
// CHECK-COUNT-2: qtile.run.load {{.*}} stream %[[FITS]]
// CHECK:         %[[GATED:.+]] = qtile.map
// CHECK-NEXT:    ^bb0(%[[GATE:.+]]: f32, %[[UP:.+]]: f32):
// CHECK-NEXT:    %[[SILU:.+]] = qgemm.silu %[[GATE]]
// CHECK-NEXT:    %[[ROUNDED:.+]] = qgemm.round %[[SILU]] to bf16
// CHECK-NEXT:    %[[VALUE:.+]] = arith.mulf %[[ROUNDED]], %[[UP]]
// CHECK-NEXT:    qgemm.yield %[[VALUE]]
// CHECK-NEXT:    }
// CHECK-NEXT:    %[[H:.+]] = qtile.round %[[GATED]] to bf16
// CHECK:         qtile.run.reduce %[[H]] over 8
// CHECK:         qtile.put
// CHECK:         qtile.run.divide %[[H]] by %{{.+}} finite
// NVVM: ex2.approx.ftz.f32
// NVVM: cvt.rn.satfinite.e4m3x2.f32
func.func @loads_come_first(%y: !y) -> (!q, !groups) {
  %h = qgemm.silu_mul %y round_silu : !y -> !x
  %q, %s = qgemm.quantize %h recipe divide : !x -> !q scale !groups per <1 x 128>
  return %q, %s : !q, !groups
}

// CHECK-LABEL: func @a_block_holds_a_row
// CHECK:       qtile.run.clip
// CHECK:       qtile.run.reduce sum %{{.+}} over 192 via
// CHECK:       qtile.run.reduce %{{.+}} over 192 via
// CHECK:       qtile.run.store {{.*}} as si8 ties_away
func.func @a_block_holds_a_row(%x: tensor<?x2880xf16>) -> (tensor<?x2880xsi8>, tensor<?x1xf16>, tensor<?xf16>) {
  %q, %s, %r = qgemm.quantize %x recipe ratio ties_away : tensor<?x2880xf16> -> tensor<?x2880xsi8>
                 scale tensor<?x1xf16> per <1 x all> row_sums tensor<?xf16>
  return %q, %s, %r : tensor<?x2880xsi8>, tensor<?x1xf16>, tensor<?xf16>
}

// CHECK-LABEL: func @codes_follow_the_rounded_scale
// CHECK:       %[[SCALE:.+]] = qtile.round %{{.+}} to f8E4M3FN
// CHECK:       arith.mulf %[[SCALE]]
// CHECK:       qtile.run.store {{.*}} as f4E2M1FN : <?x1024xi8
func.func @codes_follow_the_rounded_scale(%x: !x, %g: tensor<1x1xf32>)
    -> (tensor<?x2048xf4E2M1FN>, tensor<?x16384xf8E4M3FN>) {
  %q, %s = qgemm.quantize %x swizzled given_scale %g : tensor<1x1xf32> : !x -> tensor<?x2048xf4E2M1FN>
             scale tensor<?x16384xf8E4M3FN> per <1 x 16>
  return %q, %s : tensor<?x2048xf4E2M1FN>, tensor<?x16384xf8E4M3FN>
}

// Both halves are summed in one loop, and one block of the cluster quantises.
// CHECK-LABEL: func @after_a_gemm
// CHECK:       scf.for {{.*}} -> (!qtile.fragment<64x16>, !qtile.fragment<64x16>)
// CHECK:       qtile.mailbox.wait
// CHECK:       qtile.map
// CHECK:       qgemm.silu
// CHECK:       qthread.sync_first 8
// CHECK-NEXT:  qtile.deposit transposed
// CHECK-NEXT:  qthread.sync_first 8
// CHECK:       qtile.run.read
// CHECK:       qtile.run.reduce %{{.+}} over 8
// CHECK:       } else {
// CHECK:       qtile.send
// NVVM: nvvm.barrier id
func.func @after_a_gemm(%x: !x, %w: tensor<4096x2048xbf16>) -> (!q, !groups) {
  %y = qgemm.matmul %x, %w schedule <tile = [16, 128, 64], swap = true, warpgroups = 2, promote = 0, split_k = 2>
         : !x, tensor<4096x2048xbf16> -> !y
  %h = qgemm.silu_mul %y : !y -> !x
  %q, %s = qgemm.quantize %h : !x -> !q scale !groups per <1 x 128>
  return %q, %s : !q, !groups
}
